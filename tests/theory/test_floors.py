"""Each floor is set against a real test, which must fail at the floor and work above it."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import bdtrc, chdtri, ndtr

import fewbits as fb
from fewbits import InputError, theory

TRIALS = 4000
NOISE = 0.02  # four standard errors of a simulated power near 0.9
QUICK = {"shift": 0.25, "samples": 10_000, "rng": 0}


def power_of_signs(means, devices):
    """The χ² test on sign counts, with `means` a row a trial and `devices` sending each sign."""
    counts = np.random.default_rng(0).binomial(devices, ndtr(means))
    statistic = ((2 * counts - devices) ** 2).sum(axis=1) / devices
    return np.mean(statistic > chdtri(means.shape[1], 0.05))


class TwoBitSpec:
    """Eight features, and four cohorts by id. Each sends the signs of its own pair."""

    size = 8

    def encode_batch(self, devices, data):
        pairs = data.reshape(-1, 4, 2)[np.arange(len(data)), devices % 4]
        return SimpleNamespace(payloads=np.packbits(pairs > 0, axis=1))


BLOCKS = [lambda x, i=i: x[:, i : i + 2] > 0 for i in range(0, 8, 2)]


def test_private_floor_is_below_a_working_test():
    floor = theory.device_floor(BLOCKS, 8, coins="private", **QUICK)
    means = np.full((TRIALS, 8), 0.25 / 8**0.5)
    assert power_of_signs(means, int(floor.high) // 4) < 0.9 - NOISE
    assert power_of_signs(means, 5 * int(floor.value) // 4) > 0.9 + NOISE
    assert {name.split(",")[0] for name in floor.parts} == {"hide-and-seek", "local"}
    assert floor.value == floor.low == max(floor.parts.values())


@pytest.mark.parametrize("bits, slack", [(1, 330), (8, 9)])
def test_public_floor_is_below_a_working_test(bits, slack):
    """One direction is often nearly blind to the shift, so that test needs far more."""
    floor = theory.device_floor(theory.Orthant(bits), 32, **QUICK)
    rotated = np.random.default_rng(1).standard_normal((TRIALS, 32))
    means = 0.25 * rotated[:, :bits] / np.linalg.norm(rotated, axis=1, keepdims=True)
    assert power_of_signs(means, int(floor.high)) < 0.9 - NOISE
    assert power_of_signs(means, slack * int(floor.value)) > 0.9


def test_floor_is_below_the_best_test_of_one_bit():
    """With one feature and one member, the randomised binomial test is the most powerful."""

    def best_power(n):
        null, shifted = (bdtrc(np.arange(-1, n + 1), n, p) for p in (0.5, ndtr(0.25)))
        return np.interp(0.05, null[::-1], shifted[::-1])

    floor = theory.device_floor(theory.Orthant(1), 1, shift=0.25, coins="private")
    assert floor.status == "exact"
    assert best_power(int(floor.value)) < 0.9 < best_power(4 * int(floor.value))


def test_exact_floor_is_where_the_fluctuation_crosses():
    channel, setting = theory.Orthant(16), {"features": 64, "shift": 0.5}
    floor = theory.device_floor(channel, coins="private", **setting)
    below, at = (
        theory.decoupled_fluctuation(channel, devices=int(floor.value) - i, **setting).value
        for i in (1, 0)
    )
    assert floor.regime == "local, decoupled"
    assert below < theory.fluctuation_needed().value <= at


def test_sampled_floor_brackets_the_exact_one():
    exact = theory.device_floor(theory.Orthant(4), 16, shift=0.25, coins="private").value
    found = theory.device_floor(lambda x: x[:, :4] > 0, 16, coins="private", **QUICK)
    assert 0.85 * exact < found.value <= exact <= found.high


def test_a_public_coin_may_pick_the_best_of_a_list():
    channels, setting = [theory.Orthant(1), theory.Orthant(8)], {"features": 32, "shift": 0.25}
    public = theory.device_floor(channels, rotate=False, **setting)
    assert public.value == theory.device_floor(channels[1], coins="private", **setting).value
    assert public.value < theory.device_floor(channels, 32, coins="private", **QUICK).value


def test_a_spec_is_a_set_of_channels():
    setting = QUICK | {"family": "hide-and-seek", "confidence_level": 0.9999}
    truth = theory.induced_fluctuation(theory.Orthant(2), 8, **setting).value
    found = theory.induced_fluctuation(TwoBitSpec(), **setting)
    assert found.low < truth < found.high

    def without_cohorts(x):
        return TwoBitSpec().encode_batch(np.arange(len(x)), x).payloads

    assert theory.induced_fluctuation(without_cohorts, 8, **setting).high < truth / 2


@pytest.mark.parametrize("protocol, coins", [("rotation", "public"), ("signs", "private")])
def test_our_detectors_fail_at_their_floor_and_work_above_it(protocol, coins):
    def spec(seed):
        return fb.detector(16, bits=4, protocol=protocol, model="gaussian", coins=coins, seed=seed)

    def alarms(devices):
        rng, total = np.random.default_rng(0), 0
        for one in specs:
            messages = one.encode_batch(range(devices), rng.normal(0.25 / 4, size=(devices, 16)))
            total += one.tally(messages).test().pvalue <= 0.05
        return total

    specs = [spec(seed) for seed in range(12)]
    floor = int(theory.device_floor(specs[0], coins=coins, **QUICK).value)
    # At 90% power, under 8 of 12 happens once in 200; at 99%, under 10 once in 5,000.
    assert alarms(floor) < 8 and alarms(12 * floor) >= 10


def test_specs_for_other_readings_are_refused():
    baseline = np.random.default_rng(0).normal(size=(1000, 4))
    for setting in ({"centre": 5}, {"scale": 2}, {"baseline": baseline}):
        with pytest.raises(InputError, match="standard normal"):
            theory.device_floor(
                fb.detector(4, bits=2, protocol="signs", seed=0, **setting), **QUICK
            )
    with pytest.raises(InputError, match="not a histogram's"):
        theory.device_floor(fb.histogram(4, bits=2, protocol="sample", seed=0), **QUICK)


def test_a_silent_channel_has_a_huge_floor():
    floor = theory.device_floor(lambda x: np.zeros(len(x), int), 4, coins="private", **QUICK)
    assert floor.value > 50 * theory.device_floor(BLOCKS[0], 4, coins="private", **QUICK).value


def test_bad_arguments_are_refused():
    with pytest.raises(InputError, match="above alpha"):
        theory.device_floor(theory.Orthant(1), 4, shift=0.5, power=0.01)
    with pytest.raises(InputError, match="each of"):
        theory.device_floor(TwoBitSpec(), 9, shift=0.5)
