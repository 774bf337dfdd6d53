"""The table of histogram protocols. `auto`, the contract suite and the planner all read it."""

from fewbits.estimation.protocol import HistogramProtocol
from fewbits.estimation.residual import Residual
from fewbits.estimation.sample import Sample
from fewbits.estimation.window import Window

PROTOCOLS: dict[str, type[HistogramProtocol]] = {
    protocol.name: protocol
    for protocol in (
        Sample,
        Window,
        Residual,
    )
}
