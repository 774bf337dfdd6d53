"""Histograms and shift detection for fleets whose devices send only a few bits.

    spec ──► device: encode ──► messages ──► tally (mergeable) ──► estimate, or test

Public names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_HOMES = {
    "Change": "estimation.change",
    "Detection": "detection.result",
    "Estimate": "estimation.estimate",
    "FewbitsError": "core.errors",
    "History": "monitoring.history",
    "InputError": "core.errors",
    "Messages": "core.messages",
    "ModelError": "core.errors",
    "Plan": "lab.plans",
    "Rate": "estimation.iid.rate",
    "Simulation": "lab.simulation",
    "Spec": "core.spec",
    "Tally": "core.tally",
    "detector": "detection.spec",
    "export": "firmware",
    "histogram": "estimation.design",
    "load": "files",
    "load_rounds": "collector.summaries",
    "load_tally": "files",
    "monitor": "monitoring.watch",
    "one_bit_rate": "estimation.iid.rate",
    "paper_estimate": "estimation.iid.paper",
    "plan": "lab.planning",
    "reproduce": "report.reproduction",
    "simulate": "lab.simulation",
    "replay": "lab.replay",
    "save_report": "report.page",
}
__all__ = sorted(_HOMES)

if TYPE_CHECKING:
    pass


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fewbits' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"fewbits.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
