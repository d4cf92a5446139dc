"""The rows to learn from: features, truth, and what ties rows together."""

import dataclasses
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from kexp.data.pairs import as_arrays, as_table, is_pair
from kexp.data.roles import assign_roles
from kexp.errors import InputError
from kexp.io.reading import read_like, read_table
from kexp.io.table import Column, folded
from kexp.settings import Settings, as_names


@dataclass(frozen=True)
class Dataset:
    """Everything is positional. `rows` leads back to the table, and `groups` holds codes from 0."""

    features: pd.DataFrame | np.ndarray
    truth: pd.DataFrame
    rows: np.ndarray
    columns: tuple[Column, ...] = ()
    roles: tuple[dict[str, str], ...] = ()
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    weights: np.ndarray | None = None
    given_test: np.ndarray | None = None
    source: str = "arrays"
    sha256: str = ""
    simulated: bool = False
    total_rows: int = 0
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: np.ndarray) -> "Dataset":
        """The rows at those positions, renumbered from 0."""

        def pick(values: Any) -> Any:
            if isinstance(values, pd.DataFrame):
                return values.take(positions).reset_index(drop=True)
            return None if values is None else values[positions]

        by_row = ("features", "truth", "rows", "groups", "times", "weights")
        test = None if self.given_test is None else np.flatnonzero(np.isin(positions, self.given_test))
        return dataclasses.replace(self, given_test=test, **{n: pick(getattr(self, n)) for n in by_row})

    def column_in(self, role: str) -> str | None:
        """The name of the group, time or weight column."""
        return next((entry["name"] for entry in self.roles if entry["role"] == role), None)


def load_dataset(data: Any, settings: Settings) -> Dataset:
    """`data` is a path, a DataFrame, an `(x, y)` pair of arrays, or a function that returns one of these."""
    data, test = _called(data), _called(settings.test_data)
    if is_pair(data) and isinstance(data[0], pd.DataFrame):
        data, names = as_table(*data)
        test = as_table(*test)[0] if is_pair(test) else test
        settings = dataclasses.replace(settings, target=names)
    if _is_table(data) and (test is None or _is_table(test)):
        dataset = _from_table(data, test, settings)
    elif is_pair(data) and (test is None or is_pair(test)):
        dataset = _from_arrays(data, test, settings)
    else:
        found = type(data).__name__ + ("" if test is None else f", and the test data a {type(test).__name__}")
        raise InputError(
            f"the data is a {found}; expected a path, a DataFrame or an (x, y) pair of arrays, "
            "with test data (--test-data) of the same sort."
        )
    return _checked(_with_targets(dataset))


def _called(data: Any) -> Any:
    return data() if callable(data) else data


def _is_table(data: Any) -> bool:
    return isinstance(data, str | PathLike | pd.DataFrame)


def _from_table(source: Any, test: Any, settings: Settings) -> Dataset:
    named = (*as_names(settings.target), *filter(None, (settings.group, settings.time, settings.weight)))
    unused = [name for name in as_names(settings.drop) if name not in named]
    table, roles = assign_roles(read_table(source, settings, ignore=unused, required=named), settings)
    frame = table.frame[[column.name for column in table.columns if column.name in roles.needed]]
    test_notes: list[str] = []
    if test is not None:
        needed = [table.column(name) for name in frame.columns]
        names = [column.name for column in table.columns]
        chunks = read_like(
            test,
            needed,
            settings,
            file_columns=names,
            group=roles.group,
            targets=roles.targets,
            on_note=test_notes.append,
        )
        frame = _stacked([frame, *(typed for typed, _ in chunks)], needed)
    rows, given_test = _numbered(len(table.frame), len(frame))
    frame = frame.reset_index(drop=True)
    about = source.attrs if isinstance(source, pd.DataFrame) else {}
    return Dataset(
        features=frame[list(roles.features)],
        truth=pd.DataFrame({name: _as_given(frame[name], source) for name in roles.targets}),
        rows=rows,
        columns=tuple(table.column(name) for name in roles.features),
        roles=roles.entries,
        groups=None if roles.group is None else _group_codes(frame[roles.group]),
        times=None if roles.time is None else _moments(frame[roles.time]),
        weights=None if roles.weight is None else frame[roles.weight].to_numpy(np.float64),
        given_test=given_test,
        source=about.get("source", table.source),
        sha256=about.get("file_sha256", {}).get(table.sha256, table.sha256),
        simulated=bool(about.get("simulated", False)),
        total_rows=len(frame),
        notes=(*as_names(about.get("notes", ())), *table.notes, *test_notes, *roles.notes),
    )


def _stacked(frames: Sequence[pd.DataFrame], columns: Sequence[Column]) -> pd.DataFrame:
    """One frame below another. A label that two files case differently takes its first spelling."""

    def stack(column: Column) -> pd.Series:
        values = pd.concat([frame[column.name] for frame in frames], ignore_index=True)
        if column.kind != "category":
            return values
        if column.exact:
            return values.astype("category")
        first: dict[str, str] = {}
        spelling = {label: first.setdefault(folded(label), label) for label in values.dropna().unique()}
        return values.map(spelling).astype("category")

    return pd.DataFrame({column.name: stack(column) for column in columns})


def _numbered(own: int, total: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Each row's number in its own file, and the positions of the test rows that follow the table's own."""
    rows = np.concatenate([np.arange(own), np.arange(total - own)])
    return rows, np.arange(own, total) if total > own else None


def _as_given(labels: pd.Series, source: Any) -> pd.Series:
    """Reading turns every category into text; a DataFrame's True, or its category 3, is given back."""
    if not isinstance(source, pd.DataFrame) or not isinstance(labels.dtype, pd.CategoricalDtype):
        return labels
    given = source.loc[:, [folded(name) == folded(labels.name) for name in source.columns]]
    values = pd.Series(given.to_numpy().ravel()).dropna().unique().tolist()
    if not all(isinstance(value, int | float) for value in values):
        return labels
    originals = {str(value): value for value in values}
    known = labels.cat.categories.isin(list(originals)).all()
    return labels.cat.rename_categories(originals) if known else labels


def _group_codes(values: pd.Series) -> np.ndarray:
    """A row with no group value is tied to no other row."""
    codes, known = pd.factorize(values)
    codes[codes < 0] = len(known) + np.arange((codes < 0).sum())
    return codes


def _moments(values: pd.Series) -> np.ndarray:
    return values.to_numpy("datetime64[us]" if values.dtype.kind == "M" else "float64")


def _from_arrays(pair: Sequence[Any], test: Sequence[Any] | None, settings: Settings) -> Dataset:
    for name in ("target", "drop", "allow", "group", "time", "weight"):
        if getattr(settings, name):
            raise InputError(
                f"{name} (--{name}) names a column, but (x, y) arrays have none. Pass a DataFrame instead."
            )
    x, truth = as_arrays(*pair)
    own = len(x)
    if test is not None:
        test_x, test_truth = as_arrays(*test)
        if test_x.shape[1:] != x.shape[1:] or test_truth.shape[1] != truth.shape[1]:
            raise InputError(
                f"the test data has rows of shape {test_x.shape[1:]} and {test_truth.shape[1]} target(s); "
                f"expected {x.shape[1:]} and {truth.shape[1]}, as in the training data."
            )
        x, truth = np.concatenate([x, test_x]), pd.concat([truth, test_truth], ignore_index=True)
    digest = hashlib.sha256(x[:own].data)
    digest.update(pd.util.hash_pandas_object(truth[:own]).to_numpy().tobytes())
    rows, given_test = _numbered(own, len(x))
    return Dataset(x, truth, rows, given_test=given_test, sha256=digest.hexdigest(), total_rows=len(x))


def _with_targets(dataset: Dataset) -> Dataset:
    known = dataset.truth.notna().all(axis=1).to_numpy()
    if known.all():
        return dataset
    note = f"{(~known).sum():,} of {len(known):,} rows have no target, and are set aside."
    return dataclasses.replace(dataset.take(np.flatnonzero(known)), notes=(*dataset.notes, note))


def _checked(dataset: Dataset) -> Dataset:
    tested = 0 if dataset.given_test is None else len(dataset.given_test)
    if len(dataset) == tested or (dataset.given_test is not None and not tested):
        where = dataset.source if len(dataset) == tested else "the test data (--test-data)"
        raise InputError(f"no row of {where} has a target; expected values in the --target column.")
    if dataset.times is not None:
        _refuse_rows(dataset, pd.isna(dataset.times), "time", "a time in every row")
    if dataset.weights is not None:
        usable = np.isfinite(dataset.weights) & (dataset.weights >= 0)
        _refuse_rows(dataset, ~usable, "weight", "a finite weight, 0 or more, in every row")
        _refuse_rows(dataset, np.full(len(dataset), not dataset.weights.any()), "weight", "some weight above 0")
    return dataset


def _refuse_rows(dataset: Dataset, wrong: np.ndarray, role: str, expected: str) -> None:
    if wrong.any():
        raise InputError(
            f'"{dataset.column_in(role)}" (--{role}) has no usable value in {wrong.sum():,} row(s), first in '
            f"data row {dataset.rows[wrong][0] + 1}; expected {expected}. Correct or remove those rows."
        )
