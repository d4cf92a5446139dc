"""What each column of a table is for: feature, target, group, time, weight, or nothing."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kexp.data.reading import named_like_id, retype
from kexp.data.table import Column, ColumnKind, Table
from kexp.errors import InputError, listed
from kexp.settings import Settings, as_names

FEATURE_KINDS = ("number", "category", "date")

# The kinds that each named role can use. A column of any other kind is read again, as the first that works.
_KINDS_FOR: dict[str, tuple[ColumnKind, ...]] = {
    "target": ("number", "category"),
    "group": ("category", "number", "date"),
    "time": ("number", "date"),
    "weight": ("number",),
}


@dataclass(frozen=True)
class Roles:
    """Column names by role, with an entry that explains each column."""

    features: tuple[str, ...]
    targets: tuple[str, ...]
    group: str | None
    time: str | None
    weight: str | None
    entries: tuple[dict[str, str], ...]
    notes: tuple[str, ...]

    @property
    def needed(self) -> set[str]:
        return {*self.features, *self.targets, *filter(None, (self.group, self.time, self.weight))}


def assign_roles(table: Table, settings: Settings) -> tuple[Table, Roles]:
    """The roles, and the table with each column typed as its role needs."""
    named = _named_roles(table, settings)
    dropped = {table.column(name).name for name in as_names(settings.drop)}
    allowed = {table.column(name).name for name in as_names(settings.allow)}
    if both := [name for name in dropped if named.get(name) == "target"]:
        raise InputError(f'"{both[0]}" is both the target and dropped; remove it from --drop.')

    settled = {*named, *dropped, *(table.column(name).name for name in settings.column_kinds)}
    ids = [c.name for c in table.columns if c.name not in settled and _is_id(c)]
    repeating = _repeating(table, [name for name in ids if name not in allowed], {*ids, *dropped})
    group, categories, notes = _place_ids(repeating, settings)
    if group is not None:
        named[group] = "group"
    categories += [name for name in ids if name in allowed]
    for name in categories:
        table = _as_kind(table, name, ("category",), "allow", settings)
    unused = set(ids) - set(categories)
    barred = {c.name for c in table.columns if c.kind not in FEATURE_KINDS} | unused | dropped
    for name, role in named.items():
        table = _as_kind(table, name, _KINDS_FOR[role], role, settings)

    features = [c.name for c in table.columns if c.name not in barred and named.get(c.name, "time") == "time"]
    entries = tuple(_entry(column, named, features, dropped) for column in table.columns)
    left_out = [f"{entry['name']} ({entry['kind']})" for entry in entries if entry["role"] == "unused"]
    if not features:
        raise InputError(
            f"{table.source} has no column left to learn from (left out: {listed(left_out) or 'none'}); "
            "expected a number, category or date. Check --drop, or set a kind with --column COL=KIND."
        )
    if left_out:
        notes.insert(0, f"Left out: {listed(left_out)}. --column COL=KIND brings one back.")
    targets = tuple(name for name, role in named.items() if role == "target")
    if settings.time is None:
        notes += _time_suggestion(table, features, targets[0])
    by_role = {role: name for name, role in named.items()}
    group, time, weight = (by_role.get(role) for role in ("group", "time", "weight"))
    return table, Roles(tuple(features), targets, group, time, weight, entries, tuple(notes))


def _named_roles(table: Table, settings: Settings) -> dict[str, str]:
    if not as_names(settings.target):
        names = [column.name for column in table.columns]
        raise InputError(
            f"no target was given; name the column to predict with --target.\nColumns: {listed(names)}"
        )
    named: dict[str, str] = {}
    for role in _KINDS_FOR:
        for given in as_names(getattr(settings, role) or ()):
            name = table.column(given).name
            if name in named:
                raise InputError(
                    f'"{name}" is given as both --{named[name]} and --{role}; expected one role.'
                )
            named[name] = role
    return named


def _as_kind(table: Table, name: str, kinds: Sequence[ColumnKind], flag: str, settings: Settings) -> Table:
    found = table.column(name).kind
    if found in kinds:
        return table
    # Dates read as labels or numbers would make a run that works and means nothing.
    for kind in () if found == "date" else kinds:
        try:
            return retype(table, name, kind, settings)
        except ValueError:
            continue
    raise InputError(f'"{name}" (--{flag}) is a {found} column; expected a {" or a ".join(kinds)}.')


def _entry(column: Column, named: dict[str, str], features: list[str], dropped: set[str]) -> dict[str, str]:
    if column.name in named:
        role, reason = named[column.name], f"the {named[column.name]} column"
    elif column.name in dropped:
        role, reason = "dropped", "named in --drop"
    else:
        role, reason = "feature" if column.name in features else "unused", column.reason
    return {"name": column.name, "kind": column.kind, "role": role, "reason": reason}


def _is_id(column: Column) -> bool:
    return column.kind == "id" or (column.kind in ("category", "text") and named_like_id(column.name))


def _repeating(table: Table, ids: Sequence[str], ignored: Collection[str]) -> dict[str, pd.Series]:
    """The ids that recur on rows which differ, and so not merely because rows were copied."""
    content = [name for name in table.frame.columns if name not in ignored]
    found = {}
    for name in filter(named_like_id, ids):
        values = table.frame[name]
        shared = table.frame.loc[values.notna() & values.duplicated(keep=False), [name, *content]]
        if shared[name][~shared.duplicated()].duplicated().any():
            found[name] = values
    return found


def _place_ids(ids: dict[str, pd.Series], settings: Settings) -> tuple[str | None, list[str], list[str]]:
    """Of the ids that repeat: the one that becomes the group, those that become categories, and why."""
    few = [name for name, values in ids.items() if not _makes_folds(values, settings)]
    notes = [
        f'"{name}" is named like an id, but its {ids[name].nunique():,} values cannot make {settings.folds} '
        "folds, so it is a category. To score on unseen values, name it in --group with fewer --folds."
        for name in few
    ]
    many = {name: values for name, values in ids.items() if name not in few}
    group = _widest(many) if many and settings.group is None and settings.time is None else None
    if group is not None:
        notes.append(
            f'"{group}" is named like an id and its values repeat, so it is the group: rows that share one of '
            f'its {many[group].nunique():,} values stay together. --allow "{group}" makes it a feature instead.'
        )
    notes += [
        f'"{name}" is named like an id and its values repeat, but it is not the group. '
        f'--group "{name}" keeps its rows together; --allow "{name}" makes it a feature.'
        for name in many
        if name != group and not (group and _nested(many[name], many[group]))
    ]
    return group, few, notes


def _makes_folds(values: pd.Series, settings: Settings) -> bool:
    distinct = values.nunique() + int(values.isna().sum())
    tested = 0 if settings.test_data is not None else math.ceil(settings.test_size * distinct)
    return distinct - tested >= settings.folds


def _nested(inner: pd.Series, outer: pd.Series) -> bool:
    """Whether each value of `inner` occurs with one value of `outer`, as an order has one customer."""
    return bool(outer.groupby(inner).nunique().max() <= 1)


def _widest(ids: dict[str, pd.Series]) -> str:
    """An id that contains another keeps both together. Of ids that cross, the finest is easiest to memorise."""
    finest_first = sorted(ids, key=lambda name: -ids[name].nunique())
    chosen = finest_first[0]
    for name in finest_first[1:]:
        if _nested(ids[chosen], ids[name]):
            chosen = name
    return chosen


def _time_suggestion(table: Table, features: Sequence[str], target: str) -> list[str]:
    for column in table.columns:
        if column.kind == "date" and column.name in features:
            rows = table.frame[[column.name, target]].dropna()
            if _is_a_series(rows[column.name], rows[target]):
                return [
                    f'The rows look like a series in "{column.name}", and shuffled folds flatter a forecast. '
                    f'--time "{column.name}" validates and tests on later rows only.'
                ]
    return []


def _is_a_series(dates: pd.Series, target: pd.Series) -> bool:
    """Whether the file is in date order, or neighbours in time have like targets."""
    if dates.nunique() < 10:
        return False
    if dates.is_monotonic_increasing or dates.is_monotonic_decreasing:
        return True
    values = target.cat.codes if isinstance(target.dtype, pd.CategoricalDtype) else target
    ranks = values.rank().to_numpy()[dates.argsort()]
    ranks = ranks - ranks.mean()
    return bool(ranks[1:] @ ranks[:-1] > max(0.3, 4 / np.sqrt(len(ranks))) * (ranks @ ranks))
