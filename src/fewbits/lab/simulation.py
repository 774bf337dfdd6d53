"""Power and error curves by Monte Carlo, from drawn tallies or through the encoders."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fewbits.core import limits
from fewbits.core.arrays import Array
from fewbits.core.compiled import blocks
from fewbits.core.errors import InputError
from fewbits.core.results import ROWS_SHOWN, Result
from fewbits.core.tally import Tally
from fewbits.detection.calibration import STEPS
from fewbits.detection.norm import FINER, Norm
from fewbits.detection.spec import DetectorSpec
from fewbits.device.entry import MOST_EVENTS
from fewbits.estimation.iid.protocol import Asking
from fewbits.estimation.model_free import ModelFree
from fewbits.estimation.spec import HistogramSpec
from fewbits.lab.decoded import Law
from fewbits.lab.population import Population
from fewbits.lab.solving import between
from fewbits.lab.tallies import detector_tally, iid_tally, iid_variance
from fewbits.theory.populations import Draw

BATCH = 2**22  # numbers held at once
MOST_ENCODED = 10**11  # numbers in all: about an hour's work
MOST_RUNS = 10**6


class Point(NamedTuple):
    """A power or a mean error, with its 95% Monte Carlo interval."""

    devices: int
    shift: float | None
    value: float
    low: float
    high: float


@dataclass(frozen=True, repr=False, eq=False)
class Simulation(Result):
    """What `fewbits.simulate` returns.

    Attributes:
        measure: "power", or "error" in total variation. Insufficient data counts as an error of 1.
        points: For each shift, one for each size of fleet.
    """

    measure: str
    points: tuple[Point, ...]
    protocol: str
    bits: int
    runs: int
    encoders: bool

    def title(self) -> str:
        return f"Simulated {self.measure} of `{self.protocol}` at {self.bits:,} bits"

    def facts(self) -> dict[str, str]:
        how = "through the encoders" if self.encoders else "drawn from the tally's law"
        return {"runs": f"{self.runs:,} a point, {how}"}

    def table(self, rows: int = ROWS_SHOWN) -> list[dict[str, str]]:
        return [
            {
                "devices": f"{point.devices:,}",
                **({} if point.shift is None else {"shift": f"{point.shift:g}"}),
                self.measure: f"{point.value:.3g}",
                "95% interval": f"{point.low:.3g} to {point.high:.3g}",
            }
            for point in self.points
        ]

    def columns(self) -> dict[str, Any]:
        names = ("devices", "shift", self.measure, "low", "high")
        columns = zip(names, zip(*self.points, strict=True), strict=True)
        return {name: list(values) for name, values in columns if values[0] is not None}

    def to_dict(self) -> dict[str, Any]:
        columns = self.columns()
        points = [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ]
        names = ("measure", "protocol", "bits", "runs", "encoders")
        return {name: getattr(self, name) for name in names} | {"points": points}


def simulate(
    spec: Any,
    devices: Any,
    *,
    runs: int | None = None,
    encoders: bool = False,
    rng: Any = None,
    **fleet: Any,
) -> Simulation:
    """A detector's power, or a histogram's error, on simulated fleets of one size or several.

    Args:
        runs: For each point. By default 1,000 for a detector and up to 200 for a histogram.
        encoders: Encode every device. Otherwise sums are drawn from their law, and the size of the
            fleet costs nothing.

    For a detector, whose readings are Gaussian:
        shift: One length or several, in a new random direction each run. 0 gives false alarms.
        reference: With no model, the devices in the reference round. By default, as many.
        alpha, tolerance: Those of `Tally.test`.
        one_feature: Put the whole shift in one random feature.

    For a histogram, one of:
        events: Each device draws so many from `shares`, which are equal by default.
        population: A count matrix, or a `fewbits.theory.Draw`, whose rows are resampled.

    Example:
        >>> import fewbits as fb
        >>> spec = fb.histogram(100, bits=32, seed=1)
        >>> [f"{p.value:.0e}" for p in simulate(spec, [10**3, 10**9], events=50, rng=0).points]
        ['5e-02', '5e-05']
    """
    sizes = [limits.whole_number("devices", n, 1, limits.MOST_DEVICES) for n in _several(devices)]
    rng, detecting = np.random.default_rng(rng), isinstance(spec, DetectorSpec)
    if not detecting and not isinstance(spec, HistogramSpec):
        raise InputError(f"simulate takes a spec, not {type(spec).__name__}")
    own = ("shift", "reference", "alpha", "tolerance", "one_feature")
    if foreign := fleet.keys() - set(own if detecting else ("events", "shares", "population")):
        raise InputError(f"a {spec.kind}'s simulation takes no {', '.join(sorted(foreign))}")
    if runs is None:
        runs = 1000 if detecting else min(200, max(10, 200_000 // spec.size))
    runs = limits.whole_number("runs", runs, 2, MOST_RUNS)
    curve: Callable[..., list[Point]] = _power if detecting else _error
    points = tuple(curve(spec, sizes, runs, encoders, rng, **fleet))
    measure = "power" if detecting else "error"
    return Simulation(measure, points, spec.protocol, spec.bits, runs, encoders)


def _power(
    spec: DetectorSpec,
    sizes: list[int],
    runs: int,
    encoders: bool,
    rng: np.random.Generator,
    shift: Any = 0.0,
    reference: int | None = None,
    alpha: float = 0.05,
    tolerance: float = 0.0,
    one_feature: bool = False,
) -> list[Point]:
    shifts = [between("shift", length, 0, 1e4) for length in _several(shift)]
    if spec.baseline_rows:
        raise InputError(
            "this spec is fitted to a baseline, and the simulator has only Gaussian readings: "
            "use `replay` on the data, or simulate a spec with no baseline"
        )
    if reference is not None:
        reference = limits.whole_number("reference", reference, 1, limits.MOST_DEVICES)
    compared = reference is not None or spec.model is None
    encoded = sum(size + compared * (reference or size) for size in sizes)
    _affordable(encoders * encoded * len(shifts) * runs * spec.size)
    scale = STEPS * (FINER if isinstance(spec.scheme, Norm) else 1) / spec.scheme.gain

    def tally(mean: Array, devices: int) -> Tally:
        def readings(rows: int) -> Array:
            return spec.scheme.centre + (rng.standard_normal((rows, spec.size)) + mean) * scale

        if encoders:
            return _encoded(spec, devices, readings, spec.size, rng)
        return detector_tally(spec, mean, devices, rng)

    def alarms(devices: int, length: float) -> bool:
        mean = rng.standard_normal(spec.size)
        if one_feature:
            mean *= np.arange(spec.size) == rng.integers(spec.size)
        before = tally(0 * mean, reference or devices) if compared else None
        now = tally(mean * (length / np.linalg.norm(mean)), devices)
        return bool(now.test(before, alpha, tolerance).pvalue < alpha)

    return [
        Point(devices, length, *_share(sum(alarms(devices, length) for _ in range(runs)), runs))
        for length in shifts
        for devices in sizes
    ]


def _error(
    spec: HistogramSpec, sizes: list[int], runs: int, encoders: bool, rng: Any, **fleet: Any
) -> list[Point]:
    from scipy.special import stdtrit

    scheme, population = spec.scheme, _population(spec, **fleet)
    shares, width = population.shares, -(-len(population.fleet.count) // population.fleet.devices)
    _affordable(encoders * sum(sizes) * runs * width)
    if not encoders and isinstance(scheme, Asking) and population.events is None:
        raise InputError(f"`{scheme.name}` has a known law only for `events`: use the encoders")
    law, stretch = None, np.ones(spec.size)
    if isinstance(scheme, ModelFree) and not encoders:
        law = Law(scheme, population, scheme.weight)
    elif isinstance(scheme, Asking) and not encoders:
        actual, drawn = iid_variance(scheme, shares)
        stretch = np.sqrt((actual + 1e-300) / (drawn + 1e-300))

    def error(devices: int) -> float:
        if encoders:
            tally = _encoded(spec, devices, lambda rows: population.draw(rows, rng), width, rng)
        else:
            tally = iid_tally(spec, shares, devices, rng)
        estimate = tally.estimate()
        return np.abs(estimate.shares - shares) @ stretch / 2 if estimate.sufficient else 1.0

    points = []
    for devices in sizes:
        sending = max(1, round(devices * population.sending))
        if law:
            parts = blocks(slice(0, runs), BATCH // 16 // len(law.kept))
            errors = np.concatenate([law.errors(sending, p.stop - p.start, rng) for p in parts])
        else:
            errors = np.array([error(sending) for _ in range(runs)])
        mean = float(errors.mean())
        reach = float(stdtrit(runs - 1, 0.975) * errors.std(ddof=1) / runs**0.5)
        points.append(Point(devices, None, mean, max(mean - reach, 0.0), min(mean + reach, 1.0)))
    return points


def _population(
    spec: HistogramSpec, events: Any = None, shares: Any = None, population: Any = None
) -> Population:
    if population is not None:
        if events is not None or shares is not None:
            raise InputError("a population takes the place of events and shares")
        counts = population.counts if isinstance(population, Draw) else population
        return Population.of_counts(counts, spec.size, spec.names, spec.weight)
    if events is None and not isinstance(spec.scheme, Asking):
        raise InputError("give the events a device, or a population")
    fewest = spec.scheme.fewest_events
    events = limits.whole_number(
        "events", fewest if events is None else events, fewest, MOST_EVENTS
    )
    shares = np.ones(spec.size) if shares is None else np.asarray(shares)
    sound = shares.dtype.kind in "iuf" and shares.shape == (spec.size,) and shares.min() >= 0
    if not sound or not 0 < shares.sum() < np.inf:
        raise InputError(f"shares must be {spec.size:,} numbers, none negative and not all zero")
    return Population(shares / shares.sum(), events)


def _encoded(spec: Any, devices: int, data: Callable[[int], Any], width: int, rng: Any) -> Tally:
    """With fresh ids, since a device's coins follow from its id."""
    first = int(rng.integers(10**17))
    parts = blocks(slice(first, first + devices), BATCH // (width + 8))
    batches = (spec.encode_batch(np.arange(p.start, p.stop), data(p.stop - p.start)) for p in parts)
    return sum(map(spec.tally, batches))


def _affordable(numbers: int) -> None:
    if numbers > MOST_ENCODED:
        raise InputError(
            f"that would encode {numbers:.0e} numbers, and the limit is {MOST_ENCODED:.0e}: "
            "take fewer runs or devices, or do without the encoders"
        )


def _share(hits: int, runs: int) -> tuple[float, float, float]:
    """With Clopper and Pearson's interval."""
    from scipy.special import betaincinv

    low = betaincinv(hits, runs - hits + 1, 0.025) if hits else 0.0
    high = betaincinv(hits + 1, runs - hits, 0.975) if hits < runs else 1.0
    return hits / runs, float(low), float(high)


def _several(values: Any) -> list[Any]:
    if not (found := np.atleast_1d(np.asarray(values, object)).tolist()):
        raise InputError("give at least one value for devices and for shift")
    return found
