"""Numbers and users' text, made fit to show."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeGuard

from rich.cells import cell_len, set_cell_size

UNDEFINED = "–"
SCORE_NAMES = {
    "mae": "MAE",
    "rmse": "RMSE",
    "r2": "R²",
    "log_loss": "log loss",
    "roc_auc": "ROC-AUC",
    "average_precision": "avg precision",
    "balanced_accuracy": "balanced accuracy",
    "f1": "F1",
    "macro_f1": "macro F1",
}

# Terminal escapes, changes of writing direction, and halves of characters.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """One line that cannot steer a terminal."""
    return _CONTROLS.sub(lambda found: " " if found[0].isspace() else "\ufffd", str(text))


def shorten(text: object, width: int) -> str:
    """At most `width` cells. The middle goes, because long names tend to differ at either end."""
    whole = printable(text)
    if cell_len(whole) <= width:
        return whole
    tail = (width - 1) // 2
    return f"{set_cell_size(whole, width - 1 - tail).rstrip()}…{set_cell_size(whole[::-1], tail).rstrip()[::-1]}"


def defined(value: float | None) -> TypeGuard[float]:
    return value is not None and math.isfinite(value)


def number(value: float | None, like: float | None = None) -> str:
    """Four significant digits, or as many decimals as `like` would get."""
    if not defined(value):
        return UNDEFINED
    size = abs(like if defined(like) and like else value) or 1
    if not 1e-4 <= size < 1e10 or abs(value) >= 1e10:
        return f"{value:.3e}"
    return f"{value:z,.{max(0, 3 - math.floor(math.log10(size)))}f}"


def typical(values: Iterable[float | None]) -> float | None:
    """The median size of some numbers: the `like` that lines up their decimal points."""
    sizes = sorted(abs(value) for value in values if defined(value))
    return sizes[len(sizes) // 2] if sizes else None


def with_spread(spread: Mapping[str, float | None], like: float | None = None) -> str:
    mean, std, like = spread["mean"], spread["std"], like or spread["mean"]
    return f"{number(mean, like)} ± {number(std, like)}" if defined(std) else number(mean, like)


def share(value: float) -> str:
    return f"{value:.3f}" if defined(value) else UNDEFINED


def count(value: float) -> str:
    """A number of rows, which is a fraction when rows have weights."""
    return f"{value:,.0f}" if value == round(value) else number(round(value, 9))


def counted(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'s' * (amount != 1)}"


def setting(value: Any) -> str:
    """The value of a setting or hyperparameter."""
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() else f"{value:.4g}"
    if isinstance(value, Mapping):
        return ", ".join(f"{name}={setting(item)}" for name, item in value.items()) or UNDEFINED
    if isinstance(value, list | tuple):
        return ", ".join(map(setting, value)) or UNDEFINED
    return UNDEFINED if value is None else str(value)


def score_name(name: str) -> str:
    return f"MAE of {name.removeprefix('mae_')}" if name.startswith("mae_") else SCORE_NAMES.get(name, name)
