"""The errors that fewbits raises on purpose. Each message names the cause."""


class FewbitsError(Exception):
    """The base of all of them."""


class InputError(FewbitsError, ValueError):
    """An argument, a message or a file is not what it must be."""


class ModelError(FewbitsError):
    """The messages contradict the declared model."""
