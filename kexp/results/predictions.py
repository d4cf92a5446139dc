"""Predicted values, and the tables that show them under the original labels.

`values` is always a float array with a row for each table row: a column for each target
(regression), each class (binary, multiclass) or each label's probability (multilabel).
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kexp.data.target import Target
from kexp.results.curves import Floats


def columns_for(prefix: str, target: Target) -> list[str]:
    """`truth`, or `truth_<target>` for each of several; likewise `prediction`, `lower` and `upper`."""
    several = target.kind in ("regression", "multilabel") and len(target.names) > 1
    return [f"{prefix}_{name}" for name in target.names] if several else [prefix]


def value_columns(target: Target) -> list[str]:
    """The columns of a prediction table that hold `values`."""
    if target.kind == "regression":
        return columns_for("prediction", target)
    return [f"p_{name}" for name in (target.names if target.kind == "multilabel" else target.classes)]


def decide(target: Target, values: Floats, threshold: float) -> NDArray[Any]:
    """The predictions, in the form that `Target.encode` gives the truth."""
    if target.kind == "regression":
        return values
    if target.kind == "multilabel":
        return (values >= threshold).astype(np.int64)
    if target.kind == "binary":
        return np.where(values[:, target.positive] >= threshold, target.positive, 1 - target.positive)
    return np.asarray(values.argmax(axis=1))


def labelled(prefix: str, target: Target, encoded: NDArray[Any]) -> pd.DataFrame:
    """Encoded truths or predictions under their original labels."""
    names = columns_for(prefix, target)
    if target.kind == "regression":
        return pd.DataFrame(encoded, columns=names)
    codes = encoded.astype(np.intp).reshape(len(encoded), len(names)).T
    return pd.DataFrame({name: pd.Index(target.classes).take(each) for name, each in zip(names, codes, strict=True)})


def prediction_table(target: Target, values: Floats, threshold: float) -> pd.DataFrame:
    table = labelled("prediction", target, decide(target, values, threshold))
    if target.kind == "regression":
        return table
    return table.join(pd.DataFrame(values, columns=value_columns(target)))
