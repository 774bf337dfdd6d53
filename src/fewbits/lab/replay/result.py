"""What both replays share: their result, and checked settings."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from fewbits.core import limits
from fewbits.core.errors import InputError
from fewbits.core.results import Result
from fewbits.lab.measured import Measured

Progress = Callable[[str, float], None]

MOST_CHOICES = 16  # budgets, or shifts
MOST_TRIALS = 100_000
FEWEST_ROWS = 20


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
