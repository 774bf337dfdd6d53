"""The table of histogram protocols. `auto`, the contract suite and the planner all read it."""

from fewbits.estimation.iid.binomial import Binomial
from fewbits.estimation.iid.blocks import Blocks
from fewbits.estimation.iid.waves import Waves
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
        Blocks,
        Waves,
        Binomial,
    )
}
