"""What the monitor found: each round's test, and the incidents among them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from fewbits.core.results import INSUFFICIENT, NO_SHIFT, ROWS_SHOWN, SHIFT, Result

BASELINE = "baseline"
REFUTED = "model refuted"


class Check(NamedTuple):
    """One round. `pvalue` is its own, not adjusted; `low` and `high` are at the monitor's level."""

    name: str
    devices: int
    verdict: str
    pvalue: float | None = None
    shift: float | None = None
    low: float | None = None
    high: float | None = None


class Incident(NamedTuple):
    """One change.

    Attributes:
        first, last: Its first and latest rounds with an alarm.
        alarms: How many of its rounds had one.
        shift, low, high: The size in its median round. The first alone would overstate a small one.
        ended: None while it is open; otherwise "recovered" or "new baseline".
    """

    first: str
    last: str
    alarms: int
    shift: float
    low: float
    high: float
    ended: str | None


@dataclass(frozen=True, repr=False, eq=False)
class History(Result):
    """Made by `fewbits.monitor`.

    Attributes:
        baseline: The round that is now the baseline; None for the spec's own or a given reference.
        unit: What `shift` is measured in.
        left_out: Rounds that were not looked at, because they are still open.
    """

    rounds: tuple[Check, ...]
    incidents: tuple[Incident, ...]
    alpha: float
    horizon: int
    tolerance: float
    baseline: str | None
    unit: str
    left_out: tuple[str, ...] = ()

    @property
    def level(self) -> float:
        """A round raises an alarm when its p-value is below this."""
        return self.alpha / self.horizon

    @property
    def tested(self) -> int:
        return sum(check.pvalue is not None for check in self.rounds)

    @property
    def incident(self) -> Incident | None:
        """The open incident, if there is one."""
        return next((incident for incident in self.incidents if incident.ended is None), None)

    @property
    def verdict(self) -> str:
        """The state now: "shift" while an incident is open, and otherwise the last round's."""
        if self.incident:
            return SHIFT
        latest = self.rounds[-1].verdict if self.rounds else INSUFFICIENT
        if latest == BASELINE:  # accepting a change is an all-clear; a first round is not
            return NO_SHIFT if self.tested else INSUFFICIENT
        return latest

    def title(self) -> str:
        if self.incident:
            return f"Monitor: shift since round {self.incident.first}"
        latest = f" as of round {self.rounds[-1].name}" if self.rounds else ""
        return f"Monitor: {self.verdict}{latest}"

    def facts(self) -> dict[str, str]:
        facts = {
            "promise": f"at most a {100 * self.alpha:.3g}% chance of any false alarm in "
            f"{self.horizon:,} rounds (an alarm is p < {self.level:.2g})",
            "rounds": f"{self.tested:,} tested of {len(self.rounds):,}",
        }
        if self.tested > self.horizon:
            risk = min(1, self.tested * self.level)
            facts["rounds"] += f", so over all of them that chance is up to {100 * risk:.3g}%"
        if self.left_out:
            facts["left out"] = f"{len(self.left_out):,} still open, up to {self.left_out[-1]}"
        if self.baseline is not None:
            facts["baseline"] = f"round {self.baseline}"
        facts["shift"] = self.unit + (f"; tolerance {self.tolerance:g}" if self.tolerance else "")
        for number, incident in enumerate(self.incidents, 1):
            facts[f"incident {number}"] = (
                f"rounds {incident.first} to {incident.last}, shift {incident.shift:.3g} "
                f"({incident.low:.3g} to {incident.high:.3g}), {incident.ended or 'open'}"
            )
        return facts

    def table(self, rows: int = ROWS_SHOWN) -> list[dict[str, str]]:
        return [
            {
                "round": check.name,
                "devices": f"{check.devices:,}",
                "shift": "" if check.shift is None else f"{check.shift:.3g}",
                "p": "" if check.pvalue is None else f"{check.pvalue:.2g}",
                "verdict": check.verdict,
            }
            for check in self.rounds[max(0, len(self.rounds) - rows) :]
        ]

    def columns(self) -> dict[str, Any]:
        return {field: [getattr(check, field) for check in self.rounds] for field in Check._fields}

    def to_dict(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "alpha": self.alpha,
            "horizon": self.horizon,
            "level": self.level,
            "tolerance": self.tolerance,
            "baseline": self.baseline,
            "unit": self.unit,
            "tested": self.tested,
            "left_out": list(self.left_out),
            "incidents": [incident._asdict() for incident in self.incidents],
            "rounds": [check._asdict() for check in self.rounds],
        }
