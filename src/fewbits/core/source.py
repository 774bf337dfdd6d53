"""Which of our functions and constants a function uses, for the compiler and for `export`."""

from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def globals_used(function: Callable[..., Any]) -> dict[str, Any]:
    scope = function.__globals__
    return {name: scope[name] for name in _names(function.__code__) if name in scope}


def reachable(*roots: Callable[..., Any]) -> list[Callable[..., Any]]:
    """The roots and every plain function of fewbits that they call, each before its callers."""
    found: list[Callable[..., Any]] = []

    def visit(function: Callable[..., Any]) -> None:
        enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
        for value in [*globals_used(function).values(), *enclosed]:
            if isinstance(value, FunctionType) and value.__module__.startswith("fewbits."):
                visit(value)
        if function not in found:
            found.append(function)

    for root in roots:
        visit(root)
    return found
