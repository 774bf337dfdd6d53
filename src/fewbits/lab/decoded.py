"""The law of a model-free protocol's estimate, drawn at a cost that ignores the fleet's size.

A message decodes to a value for each category. Under `sample` and `window` those values and their
chances follow from a device's counts, so a category's sum over the fleet is a multinomial mixture.
Under `residual` every message adds dense noise, and the sums are normal.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from fewbits.core.arrays import Array
from fewbits.estimation.fleet import Fleet
from fewbits.estimation.intervals import on_simplex
from fewbits.estimation.model_free import ModelFree
from fewbits.estimation.pilot import gathered
from fewbits.estimation.protocol import Fit
from fewbits.estimation.residual import Residual
from fewbits.estimation.sample import Sample
from fewbits.estimation.window import Window
from fewbits.lab.population import Population

CELLS = 8  # of values a category, each a third of the last; what varies within one is normal
MOST_CATEGORIES = 4096  # that are drawn; each stands for some others


class Outcomes(NamedTuple):
    """What each entry of a fleet may decode to, other than zero, at [outcome, entry]."""

    values: Array
    chances: Array


class Law(ABC):
    """Of the categories `kept`, each of which stands for `copies` like it."""

    projected = True

    def __init__(self, population: Population, most: int) -> None:
        roots = np.sqrt(population.shares) + 0.01 / len(population.shares) ** 0.5
        chance = np.ones(len(roots))
        if len(roots) > most:  # a category's error goes as the root of its share
            chance = np.minimum(roots * (most / roots.sum()), 1)
        self.kept = np.flatnonzero(np.diff(np.floor(np.cumsum(chance) + 0.5), prepend=0))
        self.shares, self.copies = population.shares[self.kept], 1 / chance[self.kept]
        self.copies /= self.copies @ self.shares

    @abstractmethod
    def draw(self, devices: int, runs: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """The unbiased estimate and its estimated variance, at [run, category]."""

    def errors(self, devices: int, runs: int, rng: np.random.Generator) -> Array:
        """In total variation, after the projection that `Tally.estimate` makes."""
        unbiased, variance = (part * self.copies for part in self.draw(devices, runs, rng))
        shares, seen = unbiased, variance.any(axis=1) | unbiased.any(axis=1)
        if self.projected:
            blame = (variance + 1e-300) / (variance + 1e-300).sum(axis=1, keepdims=True)
            shares = unbiased - blame * (unbiased.sum(axis=1, keepdims=True) - 1)
            for run in np.flatnonzero(shares.min(axis=1) < 0):
                shares[run] = on_simplex(Fit(unbiased[run], variance[run], 0.0))
        errors = np.minimum(np.abs(shares - self.shares * self.copies).sum(axis=1) / 2, 1)
        return np.where(seen, errors, 1) if self.projected else errors


class Mixture(Law):
    """Each category is drawn alone, which is enough for the expected error if none is projected.

    Under `window` they are projected. But its message has `one_value`, so the joint law is known.
    """

    def __init__(
        self, population: Population, outcomes: Outcomes, one_value: bool, weights: Array, most: int
    ) -> None:
        super().__init__(population, most)
        self.projected, fleet = one_value, population.fleet
        own, lender = population.classes
        outcome, entry = np.nonzero(outcomes.values * outcomes.chances)
        plain, chance = outcomes.values[outcome, entry], outcomes.chances[outcome, entry]
        weight, square = weights[:, fleet.device[entry]]
        group, value, groups = own[fleet.category[entry]], plain * weight, own.max() + 1
        chance = chance / (fleet.devices * np.bincount(own)[group])
        cell = np.minimum(np.log(value.max() / value) / np.log(3), CELLS - 1).astype(np.int64)
        cells = cell.max() + 1
        mass, first, second = (
            np.bincount(group * cells + cell, chance * value**power, groups * cells).reshape(
                groups, cells
            )[lender[self.kept]]
            for power in range(3)
        )
        self.value = first / np.maximum(mass, 1e-300)
        self.scatter = np.maximum(second / np.maximum(mass, 1e-300) - self.value**2, 0)
        # Make a class's law fit each of its shares: a rare one is seen less often, not as less.
        ratio = (self.shares / np.maximum(first.sum(axis=1), 1e-300))[:, None]
        total = mass.sum(axis=1, keepdims=True)
        thinned = (total * ratio < 0.3) & (total < 0.3) | (ratio < 0.5) | one_value
        self.chance = mass * np.where(thinned, ratio, 1)
        scale = np.where(thinned, 1, ratio)
        self.value, self.scatter = self.value * scale, self.scatter * scale**2
        # Where events are weighted, the estimate is a ratio, and its weights are rounded.
        self.stretch = np.ones(len(self.kept))
        if np.ptp(weights):
            mean, raw, cross = (
                np.bincount(group, chance * terms, groups)[lender[self.kept]]
                for terms in (value, square * plain**2, square * plain)
            )
            actual = raw - 2 * mean * cross + mean**2 * weights[1].mean()
            drawn = np.maximum(second.sum(axis=1) - mean**2, 1e-300)
            self.stretch = np.sqrt(np.maximum(actual, 0) / drawn)

    def draw(self, devices: int, runs: int, rng: np.random.Generator) -> tuple[Array, Array]:
        chance = self.chance.reshape(1, -1) if self.projected else self.chance
        chance = chance / np.maximum(chance.sum(axis=1, keepdims=True) + 1e-12, 1)
        counts = rng.multinomial(devices, np.pad(chance, ((0, 0), (0, 1))), (runs, len(chance)))
        counts = counts[..., :-1].reshape(runs, *self.chance.shape).astype(np.float64)
        first, scatter, second = (
            np.einsum("rcv,cv->rc", counts, each)
            for each in (self.value, self.scatter, self.value**2 + self.scatter)
        )
        mean = np.maximum(first + np.sqrt(scatter) * rng.standard_normal(first.shape), 0) / devices
        variance = np.maximum(second / devices - mean**2, 0) / devices
        return mean + (self.stretch - 1) * (mean - self.shares), variance * self.stretch**2


class Normal(Law):
    """The devices' own spread, which sums to zero over the categories, and independent noise."""

    def __init__(self, population: Population, scheme: Residual, weights: Array, most: int) -> None:
        super().__init__(population, most)
        fleet = population.fleet
        full = Mixture(population, _whole(fleet), False, weights, most)
        second = (full.chance * (full.value**2 + full.scatter)).sum(axis=1)
        self.spread = np.maximum(second - self.shares**2, 0) * full.stretch**2 + 1e-300
        if np.ptp(weights):  # a device's noise counts by the square of its weight
            rows = np.searchsorted(
                np.cumsum(weights[1]), np.linspace(0, weights[1].sum(), 502)[1:-1]
            )
            fleet = gathered(fleet.shares, [fleet], rows, fleet.entries)
        self.noise = scheme.noise(fleet)[self.kept] * weights[1].mean()

    def draw(self, devices: int, runs: int, rng: np.random.Generator) -> tuple[Array, Array]:
        own, noise = rng.standard_normal((2, runs, len(self.kept)))
        own *= np.sqrt(self.spread)
        blame = self.spread / self.spread.sum()
        own = (own - blame * own.sum(axis=1, keepdims=True)) / np.sqrt(np.maximum(1 - blame, 1e-9))
        unbiased = self.shares + (own + noise * np.sqrt(self.noise)) / devices**0.5
        return unbiased, np.broadcast_to((self.spread + self.noise) / devices, unbiased.shape)


def law_of(
    scheme: ModelFree | None, population: Population, weight: str, most: int = MOST_CATEGORIES
) -> Law:
    """Of a protocol or, for None, of full data."""
    fleet = population.fleet
    weights = np.ones((2, fleet.devices))  # each device's, and its mean square
    if weight == "event":
        events, levels = fleet.events / 1.0, scheme.event_levels if scheme else None
        square = events**2 if levels is None else np.interp(events, levels, levels**2.0)
        weights = np.stack([events / events.mean(), square / events.mean() ** 2])
    if isinstance(scheme, Residual):
        return Normal(population, scheme, weights, most)
    if isinstance(scheme, Window):
        return Mixture(population, _windowed(scheme, fleet), True, weights, most)
    outcomes = _sampled(scheme, fleet) if isinstance(scheme, Sample) else _whole(fleet)
    return Mixture(population, outcomes, False, weights, most)


def _whole(fleet: Fleet) -> Outcomes:
    return Outcomes(fleet.fraction[None], np.ones((1, len(fleet.count))))


def _sampled(scheme: Sample, fleet: Fleet) -> Outcomes:
    draws, events = scheme.taken(fleet)[fleet.device], fleet.events[fleet.device]
    whole, rest = np.divmod(fleet.count * draws, events)
    return Outcomes(np.stack([whole, whole + 1]) / draws, np.stack([events - rest, rest]) / events)


def _windowed(scheme: Window, fleet: Fleet) -> Outcomes:
    size, width, mass = scheme.size, scheme.width, fleet.fraction
    if scheme.levels > 1:  # the mass of one of the windows that hold each entry
        place = fleet.category * scheme.stride % size
        order = np.argsort(keys := fleet.device * size + place)
        keys, upto = keys[order], np.r_[0, np.cumsum(fleet.fraction[order])]
        start = (place - np.random.default_rng(0).integers(width, size=len(place))) % size
        ends = np.stack([start, (start + width) % size]) + fleet.device * size
        before, after = upto[np.searchsorted(keys, ends)]
        mass = np.clip(after - before + (start + width >= size), fleet.fraction, 1)
    ladder = np.r_[0, float(scheme.ratio) ** np.arange(1 - scheme.levels, 1)]
    above = np.searchsorted(ladder, mass)
    low, high = ladder[above - 1], ladder[above]
    up = (mass - low) / (high - low)
    chance = fleet.fraction / mass * width / size
    return Outcomes(np.stack([low, high]) * size / width, np.stack([1 - up, up]) * chance)
