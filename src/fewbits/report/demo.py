"""The demo's figure."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fewbits.core.results import SHIFT
from fewbits.lab.demo import CREDIT, DETECTOR_BITS, HISTOGRAM_BITS, Demo
from fewbits.report.figures import BLUE, GREY, INK, RED


def demo_figure(demo: Demo) -> Figure:
    figure = Figure((10, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(3, 2))
    figure.supxlabel(f"Data: {CREDIT}", x=0.99, ha="right", fontsize="x-small", color=GREY)

    for name, shares, colour, marker in (
        ("raw events", demo.raw, GREY, "x"),
        ("fewbits", demo.estimate.shares, BLUE, "o"),
    ):
        text = f"{name}: {demo.errors[name]:.4f} in total variation"
        left.scatter(demo.full, 100 * (shares - demo.full), 16, colour, marker=marker, label=text)
    left.axhline(0, color=INK, linewidth=0.8)
    left.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    left.set_xlabel("a destination's share of flights, from full data")
    left.set_ylabel("error, in percentage points")
    left.set_title(f"Where do {demo.estimate.devices:,} aircraft fly? {HISTOGRAM_BITS} bits each")
    left.margins(y=0.25)
    left.legend(frameon=False, loc="upper right")

    for place, (name, result) in enumerate(demo.rounds.items()):
        colour = RED if result.verdict == SHIFT else BLUE
        right.hlines(place, result.low, np.nan_to_num(result.high, posinf=9), colour, linewidth=3)
        right.plot(result.shift, place, "o", color=colour, markersize=9, clip_on=False)
        right.text(0.01, place - 0.2, f"{name}: {result.verdict}", color=colour)
    right.set(xlim=(0, None), ylim=(1.5, -0.7), yticks=[])
    right.set_xlabel("shift from Newark, in standard deviations")
    right.set_title(f"Has the weather shifted? {DETECTOR_BITS} bits each")
    for axes in (left, right):
        axes.spines[["top", "right"]].set_visible(False)
    return figure
