"""Intervals are asked for at 99.99%, so each check fails by chance about once in 10,000 seeds."""

import math
from itertools import product

import numpy as np
import pytest
from scipy.special import chdtr, chndtr, ndtr

from fewbits import InputError, theory

SURE = {"confidence_level": 0.9999, "samples": 10_000, "rng": 0}


def signs(x):
    return x[:, :3] > 0


@pytest.mark.parametrize("family", ["hide-and-seek", "local"])
def test_orthant_is_exact_by_enumeration(family):
    members = (
        np.eye(4) if family == "hide-and-seek" else np.array([*product((-0.5, 0.5), repeat=4)])
    )
    messages = np.array([*product((-1, 1), repeat=3)])
    delta = 8 * ndtr(0.7 * members[:, None, :3] * messages).prod(axis=2) - 1
    overlaps = delta @ delta.T / 8
    setting = {"features": 4, "shift": 0.7, "family": family}
    induced = theory.induced_fluctuation(theory.Orthant(3), **setting)
    decoupled = theory.decoupled_fluctuation(theory.Orthant(3), devices=20, **setting)
    assert induced.value == pytest.approx(overlaps.diagonal().mean())
    assert decoupled.value == pytest.approx(math.log(np.exp(20 * overlaps).mean()))
    assert induced.status == decoupled.status == "exact"


@pytest.mark.parametrize("family, features", [("hide-and-seek", 12), ("local", 6), ("local", 12)])
def test_monte_carlo_agrees_with_the_closed_form(family, features):
    setting = {"features": features, "shift": 0.5, "family": family}
    for function, more in (
        (theory.induced_fluctuation, {}),
        (theory.decoupled_fluctuation, {"devices": 25}),
    ):
        truth = function(theory.Orthant(3), **setting, **more).value
        found = function(signs, **setting, **more, **SURE)
        assert found.status == "monte carlo" and found.applies
        assert truth / 2 < found.low < truth < found.high < truth * 1.5


def test_second_order_signal_is_seen():
    noise, shifted = chdtr(4, 4), chndtr(4, 4, 1)
    truth = (noise - shifted) ** 2 / (noise * (1 - noise))
    found = theory.induced_fluctuation(lambda x: (x**2).sum(axis=1) > 4, 4, shift=1, **SURE)
    assert 0 < found.low < truth < found.high


def test_many_messages_add_no_bias():
    """A randomised channel pads its signs with 8 coins. Squared means would count each one."""
    coins = np.random.default_rng(1)

    def padded(x):
        return np.column_stack([signs(x), coins.integers(256, size=len(x))])

    setting = {"features": 48, "shift": 0.5, "family": "hide-and-seek"}
    truth = theory.induced_fluctuation(theory.Orthant(3), **setting).value
    found = theory.induced_fluctuation(padded, **setting, **SURE | {"samples": 20_000})
    assert 0.8 * truth < found.low < truth < found.high < 1.2 * truth


def test_error_bars_cover():
    setting = {"features": 6, "shift": 0.5, "family": "hide-and-seek"}
    truth = theory.induced_fluctuation(theory.Orthant(3), **setting).value
    runs = [
        theory.induced_fluctuation(signs, **setting, samples=2000, confidence_level=0.8, rng=seed)
        for seed in range(100)
    ]
    # Binomial(100, 0.8) leaves this range once in 10,000.
    assert 64 <= sum(run.low < truth < run.high for run in runs) <= 94


def test_messages_too_long_to_repeat_are_bracketed():
    setting = {"features": 40, "shift": 0.5, "family": "hide-and-seek"}
    truth = theory.induced_fluctuation(theory.Orthant(40), **setting).value
    found = theory.induced_fluctuation(lambda x: np.packbits(x > 0, axis=1), **setting, **SURE)
    assert found.unresolved > 0.99 and not found.applies
    assert found.low <= truth < found.high


def test_a_dominated_mean_has_no_upper_end():
    found = theory.decoupled_fluctuation(signs, 12, shift=1, devices=500, family="sphere", **SURE)
    assert found.high == math.inf and not found.applies


def test_the_form_of_a_message_does_not_matter():
    forms = [
        signs,
        lambda x: np.sign(x[:, :3]),
        lambda x: signs(x) @ [1, 2, 4],
        lambda x: [bytes(int(n)) for n in signs(x) @ [1, 2, 4]],
        lambda x: [int(n) + 2**80 for n in signs(x) @ [1, 2, 4]],
    ]
    values = {theory.induced_fluctuation(f, 4, shift=1, samples=1000, rng=0).value for f in forms}
    assert len(values) == 1


@pytest.mark.parametrize(
    "channel, change, cause",
    [
        (lambda x: x[:, 0], {}, "must be integers"),
        (lambda x: [None] * len(x), {}, "must be integers"),
        (lambda x: x[0] > 0, {}, "returned shape"),
        (lambda x: [[0] * (i % 2) for i in range(len(x))], {}, "one length"),
        ("signs", {}, "a channel is"),
        ([], {}, "a channel is"),
        (theory.Orthant(5), {}, "at most 4 bits"),
        (signs, {"features": None}, "give features"),
        (signs, {"features": 10**5}, "features"),
        (signs, {"samples": 10**12}, "samples"),
        (signs, {"shift": 3}, "shift"),
        (signs, {"family": "far"}, "family"),
    ],
)
def test_bad_channels_are_refused(channel, change, cause):
    with pytest.raises(InputError, match=cause):
        theory.induced_fluctuation(channel, **{"features": 4, "shift": 1, "samples": 1000} | change)
