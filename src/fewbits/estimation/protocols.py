"""The table of histogram protocols. `auto`, the contract suite and the planner all read it."""

from fewbits.estimation.protocol import HistogramProtocol
from fewbits.estimation.sample import Sample

PROTOCOLS: dict[str, type[HistogramProtocol]] = {protocol.name: protocol for protocol in (Sample,)}
