"""Where the print is wrong: each test shows the printed claim failing, and ours holding."""

import math

import numpy as np
import pytest
from scipy.special import chdtri, chndtr, erfc, gammaln, ndtr

from fewbits import theory

X = np.linspace(-12, 12, 24001)
NORMAL = np.exp(-(X**2) / 2) / np.exp(-(X**2) / 2).sum()


def test_lemma_11_fails_on_one_large_feature():
    assert theory.sign_shift([1, 0, 0, 0]).value == pytest.approx(0.6827, abs=1e-4)
    assert theory.sign_shift([1, 0, 0, 0]).value < min(1, math.sqrt(4 / 2)) / math.sqrt(2)
    for mean in np.random.default_rng(0).standard_cauchy((200, 3)) / 5:
        answer = theory.sign_shift(mean)
        assert answer.value >= answer.parts["bound"]


def test_theorem_17_repeats_that_step():
    mean = np.array([3, 0, 0, 0])
    assert ((ndtr(mean) - 0.5) ** 2).sum() < min(4, mean @ mean) / 8
    assert theory.sign_shift(mean).value ** 2 / 4 >= min(0.5, mean @ mean) / 8


def test_mean_sign_has_no_factor_two():
    truth = NORMAL @ np.sign(X + 0.4005)
    assert theory.sign_shift([0.4005]).value == pytest.approx(truth, abs=1e-5)
    assert erfc(-0.4005 / 2**0.5) - 1 == pytest.approx(truth, abs=1e-5)
    assert 2 * erfc(-0.4005 / 2**0.5) - 1 > 1


def test_induced_does_not_bound_decoupled():
    setting = {"features": 128, "shift": 0.5, "family": "hide-and-seek"}
    induced = theory.induced_fluctuation(theory.Orthant(8), **setting).value
    decoupled = theory.decoupled_fluctuation(theory.Orthant(8), devices=100, **setting).value
    assert (100 * induced, decoupled) == pytest.approx((0.92, 7.04), abs=0.005)


@pytest.mark.parametrize("power", [0.55, 0.7, 0.9])
def test_lemma_9_constant_is_met_by_a_coin(power):
    """A fair coin against a biased one has α = ½ and that power, so no larger c follows from TV."""
    divergence = (power - 0.5) ** 2 / 0.5 + (0.5 - power) ** 2 / 0.5
    needed = theory.fluctuation_needed(power=power, alpha=0.5)
    assert needed.value == pytest.approx(math.log(1 + divergence))


def test_remark_6_bounds_the_mean_not_the_second_moment():
    given = NORMAL * (X > -1) / (NORMAL @ (X > -1))
    bound = theory.measure_change_bound(ndtr(1)).value
    assert (given @ X) ** 2 < bound < given @ X**2


def test_lemma_5_restated_with_entropy_needs_the_mass():
    mass = ndtr(-2)
    left, entropy = (NORMAL @ (X * (X > 2)) / mass) ** 2, -mass * math.log(mass)
    assert 4 * entropy < left < theory.measure_change_bound(mass).value
    assert theory.measure_change_bound(mass).value == pytest.approx(2 * entropy / mass)


def test_theorem_16_needs_the_inverse_of_lambda_squared():
    for features, shift in ((16, 0.5), (256, 0.5), (64, 0.2)):
        lam = shift**2 / features
        affinity = NORMAL @ np.sqrt(math.exp(-lam / 2) * np.cosh(lam**0.5 * X))
        devices = theory.squares_lower_bound(features, shift=shift).value
        assert devices * features == pytest.approx(1 / lam**2)
        assert affinity ** (devices * features) == pytest.approx(math.exp(-1 / 16), abs=0.005)
        assert affinity ** math.ceil(lam**2) > 0.9999  # as printed, nothing can be told apart


def test_equation_10_halves_an_exponent():
    lam = 0.1
    series = 1 + lam * X**2 / 2 + lam**2 * X**4 / 32
    affinity = NORMAL @ np.sqrt(math.exp(-lam / 2) * np.cosh(lam**0.5 * X))
    assert NORMAL @ np.sqrt(math.exp(-lam / 2) * series) < affinity < 1
    assert NORMAL @ np.sqrt(math.exp(-lam / 4) * series) > 1


def test_lemma_20_sketch_drops_the_weights():
    d, bits, shift = 64, 6, 0.1
    truth = theory.induced_fluctuation(theory.Orthant(bits), d, shift=shift).value
    printed = shift**2 / d * 2**bits * bits * 2 / math.pi
    assert printed / truth == pytest.approx(2**bits, rel=0.01)


def test_hide_and_seek_costs_a_logarithm():
    """With bits = features the note after Lemma 21 promises O(1/ε²) devices, whatever d is."""
    for d in (16, 256, 4096):
        floor = theory.device_floor(theory.Orthant(d), d, shift=0.1, coins="private")
        assert floor.parts["hide-and-seek, decoupled"] * 0.1**2 > 1.5 * math.log(d)


def test_lemma_22_counts_two_over_pi_twice():
    d, bits, shift, n = 1024, 4, 0.1, 1000
    found = theory.decoupled_fluctuation(theory.Orthant(bits), d, shift=shift, devices=n).value
    assert found == pytest.approx(2 * bits * (n * shift**2 / d / math.pi) ** 2, rel=0.01)
    printed = bits * (2 / math.pi * n * math.erf(shift / math.sqrt(2 * d)) ** 2) ** 2 / 2
    assert printed / found == pytest.approx(4 / math.pi**2, rel=0.01)


def test_lemma_22_corollary_is_a_minimum():
    d, bits, shift = 4096, 2048, 0.01
    bound = theory.orthant_lower_bound(d, bits=bits, shift=shift)
    assert bound.value == min(bound.parts.values())
    # The χ² test of the signs works against the local family far below the larger term.
    devices = 20 * bound.value
    signal = devices * theory.sign_shift(np.full(bits, shift / d**0.5)).value ** 2
    assert 1 - chndtr(chdtri(bits, 0.05), bits, signal) > 0.9
    assert devices < max(bound.parts.values()) / 10


def test_lemma_c3_is_for_half_the_gap_of_equation_20():
    k, m, gamma = 4, 12, 0.2
    draw = theory.hard_instance(1, categories=k, events=m, distance=gamma, signs=[-1, 1, -1, 1])
    counts = np.arange(150)
    low, high = (counts * math.log(x) - x - gammaln(counts + 1) for x in m * draw.shares[:2])
    truth = np.exp(2 * high - low).sum() - 1
    assert theory.flip_divergence(k, events=m, distance=gamma).value == pytest.approx(truth)
    assert truth > 10 * math.expm1(8 * m * gamma**2 / k)  # the printed α²
    assert truth == pytest.approx(math.expm1(4 * m * (2 * gamma) ** 2 / (k * (1 - 2 * gamma))))


def test_lemma_c5_needs_an_error_well_below_the_gap():
    """Guessing uniform has error γ, yet knows nothing. A tenth of the signs wrong costs γ/10."""
    signs = np.resize([1, -1], 20)
    shares = theory.hard_instance(1, categories=20, events=1, distance=0.1, signs=signs).shares
    assert abs(shares - 1 / 20).sum() / 2 == pytest.approx(0.1)
    guess = np.r_[1 / 20, 1 / 20, shares[2:]]
    assert abs(shares - guess).sum() / 2 == pytest.approx(0.1 / 10)


def test_theorem_c6_cannot_hold_for_every_size():
    bound = theory.estimation_lower_bounds(10**6, events=1, bits=1, devices=1)["C.6"]
    assert bound.parts["few bits"] > 10**5 and bound.value == 1
