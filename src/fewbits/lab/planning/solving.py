"""Solve for whichever of devices, bits and the target is missing, whatever the job."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from math import exp, inf
from typing import Any, ClassVar, NamedTuple

from fewbits.core import limits
from fewbits.core.errors import InputError
from fewbits.lab.planning.links import LINKS
from fewbits.lab.planning.result import Option

# `auto` also guards against stale pilots, so another protocol must save this much to be preferred.
WORTH_A_CHANGE = 1.1
FIRST_BITS = 32  # where a search for bits starts


class Contender(ABC):
    """A protocol at some budget, or full data. `devices` counts the messages that arrive."""

    close: ClassVar[float] = 0.0  # a margin so small is within its own noise

    name: str

    @abstractmethod
    def margin(self, devices: float, target: float) -> float:
        """Zero where the target is just met. It should grow about as log(devices) does."""

    @abstractmethod
    def reach(self, devices: float) -> float | None:
        """The least shift or error."""


@dataclass(frozen=True)
class Question:
    """`target` is the shift or the error, and `arriving` the share of messages that count."""

    devices: int | None
    bits: int | None
    target: float | None
    most_bits: int
    arriving: float

    @classmethod
    def of(
        cls, goal: str, devices: Any, bits: Any, target: Any, link: str | None, loss: float
    ) -> "Question":
        limits.one_of("link", link, [None, *LINKS])
        most = 8 * LINKS[link] if link else limits.MOST_BITS
        if link and bits is None and None in (devices, target):
            bits = most
        if [devices, bits, target].count(None) > 1:
            raise InputError(f"give two of devices, bits (or a link) and {goal}")
        if devices is not None:
            devices = limits.whole_number("devices", devices, 1, limits.MOST_DEVICES)
        if bits is not None:
            bits = limits.whole_number(f"bits on {link}" if link else "bits", bits, 1, most)
        if target is not None:
            target = limits.between(goal, target, 1e-9, 1 if goal == "error" else 1e4)
        return cls(devices, bits, target, most, 1 - limits.between("loss", loss, 0, 1))

    @property
    def missing(self) -> str | None:
        return "devices" if self.devices is None else "bits" if self.bits is None else None

    def facts(self) -> dict[str, str]:
        lost = f"{1 - self.arriving:.1%} of devices are lost or abstain, which is allowed for"
        return {"loss": lost} if self.arriving < 1 else {}

    def needed(self, contender: Contender, start: float = 1000) -> int | None:
        def margin(devices: int) -> float:
            return contender.margin(devices * self.arriving, self.target or 0)

        return least(margin, limits.MOST_DEVICES, start, contender.close)


class Solution(NamedTuple):
    winner: Contender | None
    bits: int | None
    value: float | None  # the winner's
    runners_up: tuple[Option, ...]
    full_data: float | None


Contenders = Callable[[int, str | None], Sequence[Contender]]


def solve(question: Question, contenders: Contenders, full: Contender) -> Solution:
    """Rank protocols by the devices that they need or, if devices and bits are given, by reach.

    Args:
        contenders: Those at a budget, the choice of `auto` first. Given a name, it may leave out
            the others.
    """
    bits, target, at = question.bits, question.target or 0, cache(contenders)
    arrived, by_reach = (question.devices or 0) * question.arriving, question.devices and bits

    def value(contender: Contender, start: float) -> float | None:
        return contender.reach(arrived) if by_reach else question.needed(contender, start)

    @cache
    def margins(bits: int, only: str | None) -> dict[str, float]:
        return {each.name: each.margin(arrived, target) for each in at(bits, only)}

    limit = value(full, 1000)
    if bits is None and full.margin(arrived, target) >= 0:
        bits = _fewest_bits(margins, question.most_bits)
    if bits is None:
        return Solution(None, None, None, (), limit)
    field, start = at(bits, None), question.devices or 4 * (limit or limits.MOST_DEVICES)
    values = [value(each, start) for each in field]
    if question.bits is None:
        spare = list(margins(bits, None).values())
        first = 0 if spare[0] >= 0 else spare.index(max(spare))
    else:
        costs = [inf if found is None else found ** (2 if by_reach else 1) for found in values]
        first = 0 if costs[0] <= WORTH_A_CHANGE * min(costs) else costs.index(min(costs))
    options = [Option(each.name, found) for each, found in zip(field, values, strict=True)]
    winner = None if values[first] is None else field[first]
    others = [option for i, option in enumerate(options) if i != first or not winner]
    others.sort(key=lambda option: inf if option.value is None else option.value)
    return Solution(winner, bits, values[first], tuple(others), limit)


def _fewest_bits(margins: Callable[[int, str | None], dict[str, float]], most: int) -> int | None:
    """Follow the leader alone, since designs are slow, and then any that does as well there."""

    def margin(name: str, bits: int) -> float:
        return margins(bits, None if bits == probe else name).get(name, -inf)

    found, probe, tried = None, min(FIRST_BITS, most), set[str]()
    while True:
        left = {name: spare for name, spare in margins(probe, None).items() if name not in tried}
        leader = max(left, key=left.__getitem__, default=None)
        if leader is None or (tried and left[leader] < 0):
            return found
        tried.add(leader)
        found = least(partial(margin, leader), found or most, probe) or found
        probe = found or most


def out_of_reach(question: Question, solution: Solution) -> str:
    """Why there is no winner, as far as that is the same for both jobs."""
    if question.devices is None or solution.full_data is None:
        return f"it takes more than {limits.MOST_DEVICES:,} devices, the most that a tally holds"
    if solution.full_data > question.devices:
        return f"even with full data it takes {solution.full_data:,} devices"
    return (
        f"{question.most_bits:,} bits are not enough for {question.devices:,} devices, "
        "though full data would be"
    )


def least(margin: Callable[[int], float], most: int, start: float, close: float = 0) -> int | None:
    """The least whole number with no negative margin, to a part in 1,000. None if above `most`.

    False position on a log scale, since one evaluation may take a design or a simulation.
    """
    low, high, below, above = 0, most + 1, 0.0, 0.0
    guess, stride, passed = start, 1.05, None
    while high > max(low + 1, low * 1.001) or (high > most > low):
        number = min(max(round(guess), low + 1), high - 1)
        found = min(max(margin(number), -8), 8)
        if 0 <= found < close:
            return number
        pull, passed = (0.5 if passed == (found >= 0) else 1), found >= 0  # the Illinois rule
        if passed:
            high, above, below = number, found - close / 2, below * pull
        else:
            low, below, above = number, found - close / 2, above * pull
        if low and high <= most:
            guess = low * (high / low) ** min(max(below / (below - above), 0.05), 0.95)
        else:
            step = max(exp(abs(found - close / 2)), stride)
            guess, stride = number / step if passed else number * step, stride**3
    return high if high <= most else None
