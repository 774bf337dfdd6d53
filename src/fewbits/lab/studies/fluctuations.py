"""Paper A's χ² fluctuations, beside their bounds."""

from typing import Any

import numpy as np

from fewbits import theory
from fewbits.core.arrays import Array
from fewbits.detection.spec import detector
from fewbits.lab.studies.study import Panel, Row, Study, among, exponent

SHIFT = 0.5
LEMMA_20 = 2  # the constant with which it holds


def fluctuations(quick: bool, rng: Any) -> Study:
    rows: list[Row] = []

    def add(
        sweep: str, series: str, answer: theory.Answer, times: float = 1, **setting: Any
    ) -> None:
        low, high = (answer.value if end is None else end for end in (answer.low, answer.high))
        figures = {"fluctuation": times * answer.value, "low": times * low, "high": times * high}
        rows.append({"sweep": sweep, "series": series, "shift": SHIFT, **setting, **figures})

    sampling = {"shift": SHIFT, "samples": 30_000 if quick else 200_000, "rng": rng}
    for bits in (1, 2, 4, 6) if quick else range(1, 11):
        setting, bound = (
            {"features": 32, "bits": bits},
            theory.fluctuation_bound(32, bits=bits, shift=SHIFT),
        )
        add("induced", "Lemma 20's bound", bound, LEMMA_20, **setting)
        for series, channel in _channels(bits, quick).items():
            add("induced", series, theory.induced_fluctuation(channel, 32, **sampling), **setting)
        signs = theory.induced_fluctuation(theory.Orthant(bits), 32, shift=SHIFT)
        add("induced", "orthant", signs, **setting, rate=bits)
    for family in ("hide-and-seek", "local"):
        asked: dict[str, Any] = {"features": 128, "shift": SHIFT, "family": family}
        induced = theory.induced_fluctuation(theory.Orthant(8), **asked)
        for devices in (round(2 ** (i / 2)) for i in range(4, 23)):
            setting = {"features": 128, "bits": 8, "devices": devices}
            decoupled = theory.decoupled_fluctuation(theory.Orthant(8), devices=devices, **asked)
            add(
                family,
                "decoupled",
                decoupled,
                **setting,
                **{"rate": devices**2} if family == "local" else {},
            )
            add(family, "devices × induced", induced, devices, **setting)
            add(family, "needed for a test", theory.fluctuation_needed(), **setting)
    panels = [
        Panel("induced", "Induced, local: 32 features", "bits", "fluctuation"),
        Panel("hide-and-seek", "Hide-and-seek: 8 of 128 signs", "devices", "fluctuation"),
        Panel("local", "Local: 8 of 128 signs", "devices", "fluctuation"),
    ]
    exponents = [
        exponent("A, Lemma 20", among(rows, series="orthant"), "bits", "fluctuation"),
        exponent(
            "A, Lemma 22", among(rows, sweep="local", series="decoupled"), "devices", "fluctuation"
        ),
    ]
    return Study(rows, panels, exponents)


def _channels(bits: int, quick: bool) -> dict[str, Any]:
    def largest(readings: Array) -> Array:
        watched = readings[:, : 2 ** (bits - 1)]
        return np.hstack([watched, -watched]).argmax(axis=1)

    def codebook(readings: Array) -> Array:
        # Every device has a code of its own, as good as any other's, so one stands for all.
        return spec.encode_batch(np.zeros(len(readings), np.int64), readings).payloads

    spec = detector(32, bits=bits, protocol="codebook", model="gaussian", seed=bits)
    found = {"largest feature": largest} if bits <= 6 else {}
    return found if quick else found | {"codebook": codebook}
