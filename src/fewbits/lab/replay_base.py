"""What both replays share: checked settings, and figures with Monte Carlo intervals."""

import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from fewbits.core import limits
from fewbits.core.arrays import Array
from fewbits.core.errors import InputError
from fewbits.core.results import Result

Progress = Callable[[str, float], None]
MOST_CHOICES = 16  # budgets, or shifts
MOST_TRIALS = 100_000
FEWEST_ROWS = 20


class Measured(NamedTuple):
    """A mean over trials, with its 95% Monte Carlo interval."""

    value: float
    low: float
    high: float

    @classmethod
    def mean(cls, trials: Array) -> "Measured":
        """Student's interval, for a quantity that cannot be negative."""
        from scipy.special import stdtrit

        mean, count = float(trials.mean()), len(trials)
        reach = float(stdtrit(count - 1, 0.975) * trials.std(ddof=1) / count**0.5)
        return cls(mean, max(mean - reach, 0.0), mean + reach)

    @classmethod
    def rate(cls, hits: float, count: int) -> "Measured":
        """Clopper and Pearson's interval."""
        from scipy.special import betaincinv

        low = betaincinv(hits, count - hits + 1, 0.025) if hits > 0 else 0
        high = betaincinv(hits + 1, count - hits, 0.975) if hits < count else 1
        return cls(float(hits / count), float(low), float(high))

    @classmethod
    def clustered(cls, rates: Array, each: int) -> "Measured":
        """From each trial's rate over that many cases, which may depend on one another.

        A few trials can agree by luck, so it is never narrower than for independent cases.
        """
        spread, apart = cls.mean(rates), cls.rate(rates.sum() * each, len(rates) * each)
        return cls(spread.value, min(spread.low, apart.low), min(max(spread.high, apart.high), 1))

    @property
    def reach(self) -> float:
        """The interval's longer side."""
        return max(self.value - self.low, self.high - self.value)

    def percent(self) -> str:
        return f"{self.value:.0%} ±{math.ceil(100 * self.reach)}"

    def decimal(self) -> str:
        if self.value < 1e-5:
            return "<0.00001" if self.value else "0"
        places = 2 - math.floor(math.log10(self.value))
        return f"{self.value:.{places}f} ±{self.reach:.{places}f}"


@dataclass(frozen=True, repr=False, eq=False)
class Replay(Result):
    """What `fewbits.replay` returns.

    Attributes:
        rows: The data's usable rows. `skipped` counts the others, by reason.
        devices: In one round.
    """

    job: ClassVar[str]
    rule: ClassVar[str]

    rows: int
    skipped: dict[str, int]
    devices: int
    trials: int
    seed: int

    @property
    @abstractmethod
    def recommended(self) -> int | None:
        """The smallest budget that meets `rule`, or None if none does."""

    def title(self) -> str:
        if self.recommended is None:
            return f"Replay of a {self.job}: none of these budgets meets the rule"
        return f"Replay of a {self.job}: {in_bits(self.recommended)} recommended"

    def _trials_fact(self, remark: str = "") -> str:
        return f"{self.trials:,}{remark}, from seed {self.seed}; ± spans a 95% interval"

    def to_dict(self) -> dict[str, Any]:
        head = {"job": self.job, "recommended": self.recommended, "rule": self.rule}
        return head | {name: _plain(value) for name, value in vars(self).items()}


def flattened(records: Sequence[dict[str, Any]]) -> dict[str, list[Any]]:
    """Records as columns, three for each measured figure."""
    columns: dict[str, list[Any]] = {}
    for record in records:
        for name, value in record.items():
            measured = isinstance(value, Measured)
            cells = zip(("", "_low", "_high"), value, strict=True) if measured else [("", value)]
            for ending, cell in cells:
                columns.setdefault(name + ending, []).append(cell)
    return columns


def _plain(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    return [_plain(each) for each in value] if isinstance(value, tuple) else value


def listed(what: str, given: Any) -> list[Any]:
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    limits.whole_number(f"the number of {what}", len(values), 1, MOST_CHOICES)
    return values


def checked_budgets(bits: Any) -> list[int]:
    values = listed("budgets", bits)
    return sorted({limits.whole_number("bits", each, 1, limits.MOST_BITS) for each in values})


def checked_trials(trials: int) -> int:
    return limits.whole_number("trials", trials, 2, MOST_TRIALS)


def require_rows(count: int, what: str) -> None:
    if count < FEWEST_ROWS:
        raise InputError(f"a replay needs at least {FEWEST_ROWS} {what}, and there are {count}")


def commonest(protocols: Iterable[str]) -> str:
    """`auto` can choose differently from one split to the next."""
    return Counter(protocols).most_common(1)[0][0]


def in_bits(bits: int) -> str:
    return f"{bits:,} bit{'s' * (bits != 1)}"
