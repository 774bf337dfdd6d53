"""What a reader made of its files, to be shown beside the result."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

NAMES_SHOWN = 12


@dataclass
class Notes:
    """Attributes:
    columns: The columns in each role, such as "device" or "features", in the first file.
    unused: Each other column, and why it was not used.
    skipped: How many rows were left out, by reason.
    remarks: Anything else that the reader decided or noticed.
    """

    files: int = 0
    rows: int = 0
    columns: dict[str, list[str]] = field(default_factory=dict)
    unused: dict[str, str] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)
    remarks: list[str] = field(default_factory=list)

    def remark(self, text: str) -> None:
        if text not in self.remarks:
            self.remarks.append(text)

    def facts(self) -> dict[str, str]:
        """Labels and short texts, as `Result.facts` gives them."""
        skipped = ", ".join(f"{count:,} {reason}" for reason, count in self.skipped.items())
        roles = (r if found == [r] else f"{r}: {some(found)}" for r, found in self.columns.items())
        facts = {
            "read": f"{plural(self.rows, 'row')} from {plural(self.files, 'file')}",
            "columns": "; ".join(roles),
            "not used": some([f"{name} ({why})" for name, why in self.unused.items()]),
            "rows skipped": skipped,
            "note": "; ".join(self.remarks),
        }
        return {label: text for label, text in facts.items() if text}

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "skipped": dict(self.skipped)}


def some(names: Any) -> str:
    """A list for a message, cut short if it is long."""
    names = [name if len(name) <= 80 else name[:80] + "…" for name in map(str, names)]
    more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(names[:NAMES_SHOWN]) + more


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
