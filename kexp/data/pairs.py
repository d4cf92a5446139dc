"""Data given as an `(x, y)` pair, checked and brought into shape."""

from typing import Any

import numpy as np
import pandas as pd

from kexp.errors import InputError


def is_pair(data: Any) -> bool:
    return isinstance(data, tuple | list) and len(data) == 2


def as_arrays(x: Any, y: Any) -> tuple[np.ndarray, pd.DataFrame]:
    """The features as float32, and the targets as named columns."""
    try:
        x, y = np.ascontiguousarray(x, dtype=np.float32), np.asarray(y)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"x and y are not regular arrays with numbers in x ({error}). "
            "To have columns encoded, pass one DataFrame and name its target."
        ) from error
    if y.ndim not in (1, 2) or len(x) != len(y) or not x.size or not y.size:
        raise InputError(
            f"x has shape {x.shape} and y {y.shape}; expected the same number of rows, "
            "and y of shape (rows,) or (rows, targets)."
        )
    if not np.isfinite(x).all():
        raise InputError(
            "x holds NaN or infinite values; expected finite numbers, since arrays are not encoded. "
            "Fill them in, or pass a DataFrame."
        )
    y = y.reshape(len(y), -1)
    return x[:, None] if x.ndim == 1 else x, pd.DataFrame(y, columns=_target_names(y.shape[1])).infer_objects()


def as_table(x: Any, y: Any) -> tuple[pd.DataFrame, list[str]]:
    """A DataFrame of features and its targets as one table, so that columns are encoded and matched by name."""
    try:
        table, truth = pd.DataFrame(x).reset_index(drop=True), pd.DataFrame(y).reset_index(drop=True)
    except (TypeError, ValueError) as error:
        raise InputError(f"x and y do not make a table ({error}); expected a row of each for every case.") from error
    if len(table) != len(truth):
        raise InputError(f"x has {len(table):,} rows and y {len(truth):,}; expected the same number.")
    names = [name for name in truth if isinstance(name, str)] or _target_names(truth.shape[1])
    return pd.concat([table, truth.set_axis(names, axis=1)], axis=1), names


def _target_names(count: int) -> list[str]:
    return ["y"] if count == 1 else [f"y_{number}" for number in range(1, count + 1)]
