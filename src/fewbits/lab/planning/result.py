"""What the planner answers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fewbits.core.errors import InputError
from fewbits.core.results import ROWS_SHOWN, Result


class Option(NamedTuple):
    """One way to do the job at the plan's bits. None stands for a figure that is out of reach.

    `value` is the plan's `measure`: devices, shift, power or error.
    """

    protocol: str
    value: float | None


@dataclass(frozen=True, repr=False, eq=False)
class Plan(Result):
    """What `fewbits.plan` returns. The figure that was solved for is None if there is a `reason`.

    Attributes:
        solved: Which of "devices", "bits", "shift", "power" and "error" was worked out.
        devices: To deploy, lost messages included.
        power: A detector's chance of an alarm at `shift`.
        error: A histogram's expected total variation distance from the population's.
        runners_up: The other protocols, best first.
        full_data: The `measure` if every device sent all it has.
        two_sample: Under the Gaussian model, the same without it: against an equal reference.
        first_round: Of `devices`, those that report early to make the pilot for the rest.
        reason: Why it is not achievable.
    """

    job: str
    solved: str
    protocol: str | None
    devices: int | None
    bits: int | None
    runners_up: tuple[Option, ...]
    full_data: float | None
    reason: str | None
    assumptions: dict[str, str]
    shift: float | None = None
    power: float | None = None
    error: float | None = None
    two_sample: Option | None = None
    first_round: int | None = None
    make: Callable[..., Any] | None = field(default=None, repr=False)

    @property
    def achievable(self) -> bool:
        return self.reason is None

    @property
    def measure(self) -> str:
        """What protocols are compared by."""
        return "devices" if self.solved == "bits" else self.solved

    def spec(self, seed: int | None = None, **more: Any) -> Any:
        """The spec that was planned. `more` goes to `fewbits.detector` or `fewbits.histogram`.

        Of two rounds, this is the first one's. Pass its estimate as `pilot` for the second's.
        """
        if self.reason or self.make is None:
            raise InputError(f"the plan is not achievable: {self.reason}")
        return self.make(bits=self.bits, seed=seed, **more)

    def title(self) -> str:
        if self.reason:
            return f"Not achievable: {self.reason}"
        goal = f"an error of {self.error or 0:.3g} in total variation"
        if self.job == "detector":
            goal = f"{min(self.power or 0, 0.999):.1%} power against a shift of {self.shift:.3g}"
        devices, bits = (
            f"{count:,} {word}{'s' * (count != 1)}"
            for count, word in ((self.devices, "device"), (self.bits, "bit"))
        )
        return f"{devices} at {bits} with `{self.protocol}`: {goal}"

    def facts(self) -> dict[str, str]:
        facts = {"solved for": self.solved}
        if self.first_round:
            facts["two rounds"] = (
                f"{self.first_round:,} devices report first, and their estimate is the pilot "
                "for the rest"
            )
        return facts | self.assumptions

    def table(self, rows: int = ROWS_SHOWN) -> list[dict[str, str]]:
        def shown(value: float | None) -> str:
            if value is None:
                return "out of reach"
            return f"{value:,}" if self.measure == "devices" else f"{value:.3g}"

        return [{"protocol": name, self.measure: shown(value)} for name, value in self._rows()]

    def columns(self) -> dict[str, Any]:
        names, values = zip(*self._rows(), strict=True)
        return {"protocol": names, self.measure: values}

    def to_dict(self) -> dict[str, Any]:
        def fields(option: Option) -> dict[str, Any]:
            return {"protocol": option.protocol, self.measure: option.value}

        own: dict[str, Any] = {"error": self.error, "first_round": self.first_round}
        if self.job == "detector":
            two_sample = self.two_sample and fields(self.two_sample)
            own = {"shift": self.shift, "power": self.power, "two_sample": two_sample}
        shared = ("job", "solved", "achievable", "reason", "protocol", "devices", "bits")
        return {
            **{name: getattr(self, name) for name in shared},
            **own,
            "runners_up": list(map(fields, self.runners_up)),
            "full_data": {self.measure: self.full_data},
            "assumptions": self.assumptions,
        }

    def _rows(self) -> list[Option]:
        rows = [Option(self.protocol, getattr(self, self.measure))] if self.protocol else []
        rows += [*self.runners_up, Option("full data", self.full_data)]
        if other := self.two_sample:
            rows.append(Option(f"two-sample, no model: {other.protocol}", other.value))
        return rows
