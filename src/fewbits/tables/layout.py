"""Which column plays which part, in events and in readings."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from fewbits.tables import names, numbers
from fewbits.tables.notes import Notes, some
from fewbits.tables.options import NO_COLUMN, Options
from fewbits.tables.table import Table


@dataclass
class Layout:
    """`values` are the features, or the counts of wide events, and `labels` what they stand for."""

    table: Table
    device: str | None = None
    category: str | None = None
    count: str | None = None
    group: str | None = None
    values: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    unused: dict[str, str] = field(default_factory=dict)

    @property
    def roles(self) -> dict[str, list[str]]:
        single = {role: getattr(self, role) for role in ("device", "category", "count", "group")}
        roles = {role: [name] for role, name in single.items() if name is not None}
        return roles | ({"values": self.values} if self.values else {})

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for group in self.roles.values() for name in group))

    @property
    def free(self) -> list[str]:
        taken = {*self.columns, *self.unused}
        return [name for name in self.table.columns if name not in taken]

    def describe(self, notes: Notes, values: str) -> None:
        notes.columns = {values if r == "values" else r: group for r, group in self.roles.items()}
        notes.unused = self.unused | dict.fromkeys(self.free, "not needed")
        if not self.table.headed:
            notes.remark("no header")
        if self.device is None:
            notes.remark("no device column, so each row is a device, numbered from 0")


def readings_layout(table: Table, options: Options, features: Sequence[str] | None) -> Layout:
    """`features` are those of a spec or of an earlier file, if there is one."""
    layout = _from_flags(table, options)
    if features is not None and not layout.values:
        found = names.match(table, features)
        if None not in found and not layout.unused.keys() & found:
            layout.values = [name for name in found if name is not None]
    _find_device(layout, options, by_suffix=True)
    sample = table.sample()
    if not layout.values:
        layout.values = _number_columns(layout, sample, sparse=features is not None)
    if not layout.values:
        raise table.lacks("columns of numbers", ". Name them with --features")
    layout.labels = layout.values
    if features is not None:
        layout.values, layout.labels = _in_order(layout, features), list(features)
    table.decimal = numbers.decimal_mark(table, sample, layout.values)
    return layout


def events_layout(table: Table, options: Options, categories: Sequence[str] | None) -> Layout:
    layout = _from_flags(table, options)
    known = set(categories or ())
    if layout.category is None and not layout.values:
        others = [name for name in layout.free if name not in known]
        layout.category = names.by_role(table, others, names.CATEGORY, "--category")
    wide = layout.category is None and layout.count is None
    _find_device(
        layout, options, by_suffix=not wide or len(table.columns) > 2, but=known if wide else set()
    )
    if layout.count is None and layout.category is not None:
        layout.count = names.by_role(table, layout.free, names.COUNT, "--count")
    if layout.category is None and not layout.values:
        _long_or_wide(layout, table.sample(), known)
    if layout.device is None and layout.category is not None and options.device is None:
        others = [name for name in layout.free if not names.is_time(name)]
        if others := [name for name in others if not names.is_row_number(table, name)]:
            raise table.error(
                f"is the device one of the columns {some(others)}? Name it with --device, or give "
                f"--device {NO_COLUMN} if each row is a device"
            )
    layout.labels = list(layout.values)
    if layout.values and categories is not None:
        layout.labels = _as_categories(layout, categories)
    if counts := [layout.count] if layout.count else layout.values:
        table.decimal = numbers.decimal_mark(table, table.sample(), counts)
    return layout


def _from_flags(table: Table, options: Options) -> Layout:
    layout = Layout(table, unused=dict.fromkeys(names.several(table, options.ignore), "ignored"))
    for role in ("device", "category", "count", "group"):
        if (name := getattr(options, role)) is not None and (role, name) != ("device", NO_COLUMN):
            if (column := names.one(table, name)) in layout.columns:
                raise table.error(f"the column {column!r} cannot play two parts")
            setattr(layout, role, column)
    free = set(layout.free)
    layout.values = [name for name in names.several(table, options.features) if name in free]
    if layout.values and (layout.category or layout.count):
        raise table.error(
            "--features names the counts of wide events: leave out --category and --count"
        )
    return layout


def _find_device(
    layout: Layout, options: Options, by_suffix: bool, but: set[str] | None = None
) -> None:
    if options.device is None:
        free = [name for name in layout.free if name not in (but or ())]
        layout.device = names.by_role(layout.table, free, names.DEVICE, "--device")
        ids = [name for name in free if names.is_id(name)]
        if layout.device is None and by_suffix and len(ids) > 1:
            raise layout.table.error(f"choose the device column with --device: {some(ids)}")
        if layout.device is None and by_suffix and ids:
            layout.device = ids[0]


def _number_columns(
    layout: Layout, sample: pl.DataFrame, sparse: bool, known: set[str] | None = None
) -> list[str]:
    """The free columns of numbers. The others are marked unused, with the reason."""
    unknown = [name for name in layout.free if name not in (known or ())]
    for name, kind in numbers.kinds(sample, unknown).items():
        if names.is_row_number(layout.table, name):
            kind = "row names"
        elif names.is_time(name):
            kind = "time"
        elif names.is_id(name) or names.plain(name) in ("device", "user"):
            kind = "id"
        elif (
            kind == "mostly empty"
            and sparse
            and not (layout.table.headed and name.startswith("column_"))
        ):
            continue
        if kind != "numbers":
            layout.unused[name] = kind
    if twice := [name.partition(names.AGAIN)[0] for name in layout.free if names.AGAIN in name]:
        raise layout.table.error(f"two columns are called {twice[0]!r}")
    return layout.free


def _numbered(labels: Sequence[str]) -> bool:
    return all(label == str(i) for i, label in enumerate(labels))


def _in_order(layout: Layout, features: Sequence[str]) -> list[str]:
    """By name. Position serves only where one side has no names."""
    table, found = layout.table, names.match(layout.table, features)
    chosen = set(layout.values)
    if missing := [
        name for name, column in zip(features, found, strict=True) if column not in chosen
    ]:
        nameless = _numbered(features) or not table.headed
        if nameless and len(layout.values) == len(features):
            return layout.values
        if nameless:
            raise table.error(
                f"{len(features):,} features are needed, and there are {len(layout.values):,} "
                f"columns of numbers: {some(layout.values)}. Choose with --features"
            )
        absent = [name for name, column in zip(features, found, strict=True) if column is None]
        raise table.lacks(
            f"column for the feature{'s' * (len(absent or missing) > 1)} {some(absent or missing)}"
        )
    return list(map(str, found))


def _long_or_wide(layout: Layout, sample: pl.DataFrame, known: set[str]) -> None:
    table = layout.table
    free = [n for n in layout.free if not names.is_time(n) and not names.is_row_number(table, n)]
    count = layout.count or names.by_role(table, set(free) - known, names.COUNT[:1], "--count")
    others = [name for name in free if name != count]
    if len(others) == 1 and table.headed and not known & set(others):
        layout.category, layout.count = others[0], count
        return
    totals = [n for n in free if n not in known and names.plain(n) in ("total", "grandtotal")]
    layout.unused |= dict.fromkeys(totals, "totals")
    values = _number_columns(layout, sample, sparse=True, known=known)
    # Several rows a device, or text beside few numbers, are the marks of long rows.
    repeats = layout.device is not None and sample[layout.device].drop_nulls().is_duplicated().any()
    text = "text" in layout.unused.values() and (len(values) < 3 or layout.device is None)
    long = count is not None or repeats or text
    if not values or layout.count or (long and not known & set(values)):
        advice = (
            ". Name it with --category or, if each category has a column, those with --features"
        )
        raise table.lacks("obvious category column", advice)
    layout.values = values


def _as_categories(layout: Layout, categories: Sequence[str]) -> list[str]:
    """The category that each column of counts stands for; its own name if it matches none."""
    found = dict(zip(names.match(layout.table, categories), categories, strict=True))
    if any(name in found for name in layout.values):
        return [found.get(name, name) for name in layout.values]
    named = not _numbered(categories)
    if (not named or not layout.table.headed) and len(categories) - len(layout.values) in (
        0,
        named,
    ):
        return list(categories[: len(layout.values)])
    raise layout.table.lacks(f"column named after a category, such as {categories[0]!r}")
