"""A replay's figures, each with a caption that says how to read it."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fewbits.lab.measured import Measured
from fewbits.lab.replay.detector import DetectorReplay
from fewbits.lab.replay.histogram import COVERED, ENOUGH, HistogramReplay
from fewbits.lab.replay.result import Replay, in_bits
from fewbits.report.figures import BLUE, GREY, INK, RED, WIDTH, label


def replay_figures(replay: Replay) -> list[tuple[Figure, str]]:
    if isinstance(replay, HistogramReplay):
        return [_errors(replay), _trust(replay), _example(replay)]
    assert isinstance(replay, DetectorReplay)
    return [_power(replay), _false_alarms(replay)]


def _errors(replay: HistogramReplay) -> tuple[Figure, str]:
    figure, (axes,) = _panels(3.6, "Error at each budget")
    ours = [each.error for each in replay.budgets]
    raw = [each.raw_error for each in replay.budgets]
    _series(axes, ours, BLUE, "fewbits", "o-")
    _series(axes, raw, GREY, "raw events", "s-")
    sampling = replay.sampling_error.value
    axes.axhline(sampling, color=INK, linewidth=1, label="sampling error")
    axes.axhline(ENOUGH * sampling, color=RED, linewidth=1, linestyle="--", label="half of it")
    # Linear near zero, where a budget that loses nothing would stretch a logarithmic axis.
    knee = 10 ** np.floor(np.log10(sampling / 10 or 0.001))
    top = 1.5 * max(knee, sampling, *(error.high for error in ours + raw))
    axes.set_yscale("symlog", linthresh=knee, linscale=0.3)
    ticks = np.outer(knee * 10.0 ** np.arange(10), [1, 3]).ravel()
    axes.set_yticks([0, *ticks], ["0", *(f"{tick:g}" for tick in ticks)])
    axes.set_ylim(-knee / 4, top)
    axes.set_ylabel("total variation")
    _budget_axis(axes, replay, [each.bits for each in replay.budgets])
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return figure, (
        "The distance from the histogram that the same devices' full data gives. Raw events fill "
        "the same bits with sampled events. Full data is itself off from the population by the "
        "sampling error, so below the dashed line more bits buy little."
    )


def _trust(replay: HistogramReplay) -> tuple[Figure, str]:
    titles = "Coverage of 95% intervals", f"Agreement on the top {replay.top}"
    figure, (left, right) = _panels(2.6, *titles)
    _series(left, [each.coverage for each in replay.budgets], BLUE)
    left.axhline(0.95, color=RED, linewidth=1, linestyle="--")
    _series(right, [each.top_agreement for each in replay.budgets], BLUE)
    for axes in (left, right):
        axes.set_ylim(min(0.8, axes.get_ylim()[0]), 1.01)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.locator_params(axis="y", steps=[1, 5, 10], nbins=6)
        _budget_axis(axes, replay, [each.bits for each in replay.budgets])
    return figure, (
        f"Left: how often the intervals of the largest categories, up to {COVERED}, held the "
        "population's share. Right: the part of full data's largest categories that the estimate "
        "also ranks there."
    )


def _example(replay: HistogramReplay) -> tuple[Figure, str]:
    bits, names = replay.recommended or replay.budgets[-1].bits, replay.example["categories"]
    shares, low, high = replay.example["estimates"][str(bits)].values()
    figure, (axes,) = _panels(1.3 + 0.24 * len(names), f"One round at {in_bits(bits)}")
    places = np.arange(len(names))
    axes.barh(places, replay.example["full_data"], color=GREY, alpha=0.4, label="full data")
    axes.hlines(places, low, high, BLUE)
    axes.plot(shares, places, "o", color=BLUE, markersize=4, label="fewbits, with its interval")
    axes.set_yticks(places, map(label, names))
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure, "The largest categories in the last round that was replayed."


def _power(replay: DetectorReplay) -> tuple[Figure, str]:
    tests, cases = replay.tests, replay.cases
    figure, (axes,) = _panels(1.5 + len(cases) * max(0.4, 0.11 * len(tests)), "Power")
    colours = [*colormaps["viridis"](np.linspace(0.85, 0.2, len(replay.budgets))), INK]
    for i, (test, colour) in enumerate(zip(tests, colours, strict=False)):
        value, low, high = np.array(test.power).T
        places = np.arange(len(cases)) + 0.75 * ((i + 0.5) / len(tests) - 0.5)
        axes.hlines(places, low, high, [colour], linewidth=1.2)
        marker = "o" if test.bits else "D"
        axes.plot(value, places, marker, color=colour, markersize=5, label=test.label())
    for place in range(0, len(cases), 2):
        axes.axhspan(place - 0.5, place + 0.5, color=GREY, alpha=0.1, linewidth=0)
    axes.set_yticks(range(len(cases)), [label(case.label()) for case in cases])
    axes.set(xlim=(0, 1.02), ylim=(len(cases) - 0.5, -0.5), xlabel="rounds that raised an alarm")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside lower center", ncols=5, frameon=False)
    caption = "How often each budget raised an alarm when it should."
    if cases[0].group is None:
        caption += (
            " A shift moves the readings' mean in a random direction, by that many standard "
            "deviations after whitening."
        )
    if replay.normal is not None:
        caption += f" Each group is tested against a baseline from the group {replay.normal}."
    return figure, caption


def _false_alarms(replay: DetectorReplay) -> tuple[Figure, str]:
    figure, (axes,) = _panels(2.5, "False alarms")
    _series(axes, [test.false_alarms for test in replay.tests], BLUE)
    axes.axhline(replay.alpha, color=RED, linewidth=1, linestyle="--")
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _budget_axis(axes, replay, [test.bits for test in replay.tests])
    return figure, (
        "Alarms on random splits of the normal rows, where nothing has shifted. The dashed line is "
        "the promised rate. Drift over time is a shift, and is not counted here."
    )


def _panels(height: float, *titles: str) -> tuple[Figure, list[Any]]:
    figure = Figure((WIDTH, height), layout="constrained")
    row = list(figure.subplots(1, len(titles), squeeze=False).flat)
    for axes, title in zip(row, titles, strict=True):
        axes.set_title(title, loc="left", fontsize="medium", weight="bold")
        axes.spines[["top", "right"]].set_visible(False)
    return figure, row


def _series(
    axes: Any, points: list[Measured], colour: str, name: str = "", style: str = "o"
) -> None:
    value, low, high = np.array(points).T
    axes.vlines(range(len(points)), low, high, colour, linewidth=1.2)
    axes.plot(value, style, color=colour, markersize=5, label=name)


def _budget_axis(axes: Any, replay: Replay, bits: list[Any]) -> None:
    """Budgets at even steps, with the recommended one shaded."""
    axes.set_xticks(range(len(bits)), [str(each or "full data") for each in bits])
    axes.set(xlim=(-0.5, len(bits) - 0.5), xlabel="bits")
    if replay.recommended:
        place = bits.index(replay.recommended)
        axes.axvspan(place - 0.3, place + 0.3, color=BLUE, alpha=0.08, linewidth=0)
