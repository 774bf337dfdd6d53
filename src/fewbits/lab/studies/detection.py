"""Paper A's upper bounds: the devices for 90% power at the 5% level."""

from typing import Any

from fewbits import theory
from fewbits.detection import laws
from fewbits.detection.layout import POWER
from fewbits.detection.spec import detector
from fewbits.lab.simulation.simulate import simulate
from fewbits.lab.studies.study import Panel, Row, Study, among, exponent

SERIES = {  # the protocol, its coins, and the term of the theorems that it is held to
    "rotation": ("rotation", "public", "rotation"),
    "codebook, public": ("codebook", "public", "rotation"),
    "signs": ("signs", "private", "signs"),
    "codebook, private": ("codebook", "private", "signs"),
    "norm": ("norm", "private", "norm"),
}
SOURCES = {"rotation": "A, Theorem 17", "signs": "A, Theorem 13", "norm": "A, Theorem 14"}
RUNS = {True: 200, False: 1000}  # by `quick`
ENCODER_RUNS = {True: 100, False: 200}
MOST_READINGS = {True: 30_000, False: 150_000}  # in a fleet that also goes through the encoders


def detection_rates(quick: bool, rng: Any) -> Study:
    step = 2 if quick else 1
    sweeps = {
        "features": [(2**i, 8, 0.5) for i in range(4, 13, step)],
        "bits": [(512, 2**i, 1.0) for i in range(0, 9, step)],
        "shift": [(32, 8, 2.0 ** (i / 2)) for i in range(-8, 1, step)],
    }
    rows = [
        _measured(sweep, series, *setting, quick, rng)
        for sweep, settings in sweeps.items()
        for series in (SOURCES if quick else SERIES)
        for setting in settings[:: 1 if series in SOURCES else 2]
    ]
    panels = [
        Panel("features", "8 bits, shift 0.5", "features", "devices"),
        Panel("bits", "512 features, shift 1", "bits", "devices"),
        Panel("shift", "32 features, 8 bits", "shift", "devices"),
    ]
    exponents = [
        exponent(source, among(rows, sweep=sweep, series=series), sweep, "devices")
        for series, source in SOURCES.items()
        for sweep in sweeps
    ]
    return Study(rows, panels, exponents)


def coins_and_norm(quick: bool, rng: Any) -> Study:
    """What a shared seed is worth, and where one bit of the norm beats many signs."""
    step, rows = 2 if quick else 1, []
    for size in (2**i for i in range(4, 13, step)):
        private, public = (
            _measured("gap", series, size, 8, 0.5, quick, rng, check=False)
            for series in ("signs", "rotation")
        )
        ratio = private["devices"] / public["devices"]
        reach = sum((row["high"] / row["low"] - 1) ** 2 for row in (private, public)) ** 0.5 / 2
        setting = {name: public[name] for name in ("sweep", "features", "bits", "shift")}
        rows.append(
            setting
            | {
                "series": "signs / rotation",
                "ratio": ratio,
                "rate": private["rate"] / public["rate"],
            }
            | {"low": ratio / (1 + reach), "high": ratio * (1 + reach)}
        )
    gap = exponent("A, Theorems 1 and 2", rows, "features", "ratio")
    for series in ("signs", "norm"):
        for i in range(0, 9, step):
            rows.append(_measured("bits", series, 4096, 2**i, 1.0, quick, rng))
            rows.append(_measured("shift", series, 1024, 1, 2.0 ** (i / 2 - 3), quick, rng))
    panels = [
        Panel("gap", "Private against public: 8 bits, shift 0.5", "features", "ratio"),
        Panel("bits", "The switch: 4,096 features, shift 1", "bits", "devices"),
        Panel("shift", "The switch: 1,024 features, 1 bit", "shift", "devices"),
    ]
    return Study(rows, panels, [gap])


def _measured(
    sweep: str,
    series: str,
    size: int,
    bits: int,
    shift: float,
    quick: bool,
    rng: Any,
    check: bool = True,
) -> Row:
    """Test fleets of the size that the power formula gives, and correct it by what they show."""
    protocol, coins, term = SERIES[series]
    options: dict[str, Any] = {"protocol": protocol, "coins": coins, "model": "gaussian"}
    spec = detector(size, bits=bits, seed=int(rng.integers(2**31)), **options)

    def needed(power: float) -> float:
        return laws.first_true(lambda n: spec.power(shift, n) >= min(power, 0.999), 1e11, 2e-3)

    planned = round(needed(POWER))
    (found,) = simulate(spec, planned, shift=shift, runs=RUNS[quick], rng=rng).points
    devices, high, low = (round(planned**2 / needed(power)) for power in found[2:])
    bound = theory.detection_upper_bound(size, bits=bits, shift=shift, coins=coins)
    row = {"sweep": sweep, "series": series, "features": size, "bits": bits, "shift": shift}
    row |= {"devices": devices, "low": low, "high": high, "planned": planned}
    row |= {"rate": bound.parts.get(term, bound.value), "power": found.value}
    if check and planned * size <= MOST_READINGS[quick]:
        real = simulate(
            spec, planned, shift=shift, runs=ENCODER_RUNS[quick], encoders=True, rng=rng
        )
        row["encoders"] = round(planned**2 / needed(real.points[0].value))
    return row
