"""Means are held to 5 standard errors, which chance passes less than once in a million."""

import math

import numpy as np
import pytest

from fewbits import InputError, theory

DEVICES = 4000


def close(values, mean):
    return np.all(abs(values.mean(axis=0) - mean) < 5 * values.std(axis=0) / len(values) ** 0.5)


def test_hard_instance_has_poisson_counts_at_its_distance():
    setting = {"categories": 4, "events": 20, "distance": 0.2, "rng": 0}
    counts, shares, status = theory.hard_instance(DEVICES, signs=[1, -1, -1, 1], **setting)
    means = np.array([7, 3, 3, 7])
    assert status == "exact" and abs(shares - 0.25).sum() / 2 == pytest.approx(0.2)
    assert close(counts, means) and close((counts - means) ** 2, means)
    assert not close(counts, [6, 4, 4, 6])
    uneven = theory.hard_instance(DEVICES, signs=[1, 1, 1, -1], **setting)
    assert close(uneven.counts.sum(axis=1), 24) and uneven.shares[3] == pytest.approx(3 / 24)


def test_reduction_gives_multinomial_counts():
    shares = np.array([0.5, 0.3, 0.2])
    draw = theory.poissonized(DEVICES, shares=shares, events=6, rng=0)
    counts = theory.depoissonize(draw, events=3, rng=1).counts
    enough = draw.counts.sum(axis=1) >= 3
    assert np.array_equal(counts.sum(axis=1), 3 * enough) and (counts <= draw.counts).all()
    assert close(enough, 1 - 25 * math.exp(-6))
    assert close(counts[enough], 3 * shares)
    assert close((counts[enough] - 3 * shares) ** 2, 3 * shares * (1 - shares))


def test_reduction_fails_less_often_than_lemma_c1_says():
    assert theory.reduction_failure(1, events=1).value == pytest.approx(
        math.exp(-40), rel=1e-9, abs=0
    )
    for devices in (1, 3, 50):
        for events in (1, 2, 100):
            answer = theory.reduction_failure(devices, events=events)
            assert answer.value <= answer.parts["bound"]


def test_bad_populations_are_refused():
    for shares in ([0.5, 0.6], [1.5, -0.5], [math.nan, 1], "ab", []):
        with pytest.raises(InputError, match="shares"):
            theory.poissonized(5, shares=shares, events=3)
    for change in ({"distance": 0.5}, {"signs": [1, 0]}, {"devices": 10**12}):
        setting = {"devices": 5, "categories": 2, "events": 3, "distance": 0.1} | change
        with pytest.raises(InputError, match=next(iter(change))):
            theory.hard_instance(**setting)
