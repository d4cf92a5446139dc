"""What each column of a table is for: feature, target, group, time, weight, or nothing."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kexp.errors import InputError, listed
from kexp.io.reading import named_like_id, retype
from kexp.io.table import Column, ColumnKind, Table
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
    if both := [name for name in dropped if named.get(name) == "target"]:
        raise InputError(f'"{both[0]}" is both the target and dropped; remove it from --drop.')
    ids = [column.name for column in table.columns if column.kind == "id" and column.name not in named]
    group, categories, notes = _place_ids(table, ids, dropped, settings)
    if group is not None:
        named[group] = "group"
    for name in categories:
        table = retype(table, name, "category", settings)
    # A time column is a feature only if it is one by nature: a row counter orders rows, and no more.
    features = tuple(
        column.name
        for column in table.columns
        if column.kind in FEATURE_KINDS and column.name not in dropped and named.get(column.name) in (None, "time")
    )
    for name, role in named.items():
        table = _typed_for(table, name, role, settings)

    entries = tuple(_entry(column, named, features, dropped) for column in table.columns)
    notes = _left_out(entries, features, table.source) + notes
    targets = tuple(name for name, role in named.items() if role == "target")
    if settings.time is None:
        notes += _time_suggestion(table, features, targets[0])
    by_role = {role: name for name, role in named.items()}
    group, time, weight = (by_role.get(role) for role in ("group", "time", "weight"))
    return table, Roles(features, targets, group, time, weight, entries, tuple(notes))


def _named_roles(table: Table, settings: Settings) -> dict[str, str]:
    if not as_names(settings.target):
        names = [column.name for column in table.columns]
        raise InputError(f"no target was given; name the column to predict with --target.\nColumns: {listed(names)}")
    named: dict[str, str] = {}
    for role in _KINDS_FOR:
        for given in as_names(getattr(settings, role) or ()):
            name = table.column(given).name
            if name in named:
                raise InputError(f'"{name}" is given as both --{named[name]} and --{role}; expected one role.')
            named[name] = role
    return named


def _typed_for(table: Table, name: str, role: str, settings: Settings) -> Table:
    found, kinds = table.column(name).kind, _KINDS_FOR[role]
    if found in kinds:
        return table
    # Dates read as labels or numbers would make a run that works and means nothing.
    for kind in () if found == "date" else kinds:
        with contextlib.suppress(InputError):
            return retype(table, name, kind, settings)
    raise InputError(f'"{name}" (--{role}) is a {found} column; expected a {" or a ".join(kinds)}.')


def _entry(column: Column, named: dict[str, str], features: Sequence[str], dropped: set[str]) -> dict[str, str]:
    if column.name in named:
        role, reason = named[column.name], f"the {named[column.name]} column"
    elif column.name in dropped:
        role, reason = "dropped", "named in --drop"
    else:
        role, reason = "feature" if column.name in features else "unused", column.reason
    return {"name": column.name, "kind": column.kind, "role": role, "reason": reason}


def _left_out(entries: Sequence[dict[str, str]], features: Sequence[str], source: str) -> list[str]:
    names = [f"{entry['name']} ({entry['kind']})" for entry in entries if entry["role"] == "unused"]
    if not features:
        raise InputError(
            f"{source} has no column left to learn from (left out: {listed(names) or 'none'}); "
            "expected a number, category or date. Check --drop, or set a kind with --column COL=KIND."
        )
    return [f"Left out: {listed(names)}. --column COL=KIND brings one back."] if names else []


def _place_ids(
    table: Table, ids: Sequence[str], dropped: set[str], settings: Settings
) -> tuple[str | None, list[str], list[str]]:
    """The id that becomes the group, those that become categories, and why.

    A dropped id can still be the group: leaving a patient's number out does not make their visits unrelated.
    """
    allowed = {table.column(name).name for name in as_names(settings.allow)}
    content = table.frame.drop(columns=[*ids, *dropped])
    candidates = {name: table.frame[name] for name in ids if name not in allowed and named_like_id(name)}
    repeating = {name: values for name, values in candidates.items() if _recurs(values, content)}
    many = {name: values for name, values in repeating.items() if _makes_folds(values, settings)}
    few = [name for name in repeating if name not in many and name not in dropped]
    group = _widest(many) if many and settings.group is None and settings.time is None else None

    notes = [
        f'"{name}" is named like an id, but its {repeating[name].nunique():,} values cannot make '
        f"{settings.folds} folds, so it is a category. With fewer --folds it would be the group."
        for name in few
    ]
    for name, values in many.items():
        start, feature = f'"{name}" is named like an id and its values repeat', f'--allow "{name}"'
        if name == group:
            notes.append(
                f"{start}, so it is the group: each of its {values.nunique():,} values stays on one side of "
                f"every split. {feature} turns this off."
            )
        elif name not in dropped and not (group and _nested(values, many[group])):
            notes.append(
                f'{start}, but it is not the group. --group "{name}" keeps its rows together; '
                f"{feature} makes it a feature."
            )
    return group, few + [name for name in ids if name in allowed], notes


def _recurs(ids: pd.Series, content: pd.DataFrame) -> bool:
    """Whether an id is shared by rows that differ, and so not merely by copies of one row."""
    codes = pd.factorize(ids)[0]
    rows = np.flatnonzero((codes >= 0) & pd.Series(codes).duplicated())
    found, first = np.unique(codes, return_index=True)
    earlier = first[np.searchsorted(found, codes[rows])]
    return any(not values.array[rows].equals(values.array[earlier]) for _, values in content.items())


def _makes_folds(values: pd.Series, settings: Settings) -> bool:
    distinct = values.nunique() + int(values.isna().sum())
    tested = 0 if settings.test_data is not None else math.ceil(settings.test_size * distinct)
    return distinct - tested >= settings.folds


def _nested(inner: pd.Series, outer: pd.Series) -> bool:
    """Whether each value of `inner` occurs with one value of `outer`, as an order has one customer."""
    return bool(outer.groupby(inner).nunique().max() <= 1)


def _widest(ids: dict[str, pd.Series]) -> str:
    """An id that contains another keeps both together. Of crossing ids, the finest is memorised first."""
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
