"""Every setting, declared once: the `Task` argument, the flag and the summary entry all follow from it."""

import dataclasses
import textwrap
from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, get_args, get_origin

from kexp.errors import InputError, listed

Scale = Literal["standard", "minmax", "none"]
Mode = Literal["min", "max"]

# The groups of `--help`, in the order that it shows them.
GROUPS = ("Common", "Search", "Columns", "Splits", "Classes and weights", "Training", "Reading the file")
COMMON, SEARCH, COLUMNS, SPLITS, CLASSES, TRAINING, READING = GROUPS
_COLUMN_NAME = 'a column’s name as text, like "age" or "0"'


def setting(default: Any, group: str, help: str, *, least: float | None = None, **extra: Any) -> Any:
    """A field with its help. `extra` may give the `flag` and `metavar` where the name does not."""
    metadata = {"group": group, "help": help, "least": least, **extra}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=dict, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def flag_of(field: dataclasses.Field[Any]) -> str:
    return str(field.metadata.get("flag", "--" + field.name.replace("_", "-")))


def choices_of(annotation: Any) -> tuple[str, ...]:
    """The words that a `Literal`, or an optional one, allows."""
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    return tuple(word for part in get_args(annotation) for word in choices_of(part))


@dataclass(frozen=True, kw_only=True)
class Checked:
    """Settings that check their own values when made."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if field.metadata and not (value is None and field.default is None):
                _check(field, value)


def _check(field: dataclasses.Field[Any], value: Any) -> None:
    if expected := _unmet_expectation(field, value):
        shown = textwrap.shorten(repr(value), 80, placeholder=" …")
        raise InputError(f"{field.name} ({flag_of(field)}) is {shown}; expected {expected}.")


def _unmet_expectation(field: dataclasses.Field[Any], value: Any) -> str | None:
    """What the field takes, in words, if the value is something else."""
    types = {field.type, *get_args(field.type)} - {type(None)}
    if choices := choices_of(field.type):
        fits, expected = isinstance(value, str) and value in choices, f"one of {listed(choices)}"
    elif (least := field.metadata["least"]) is not None:
        whole = int in types
        is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
        fits, expected = is_number and value >= least, f"a {'whole ' * whole}number, {least:g} or more"
    elif field.metadata.get("per_row"):
        fits = isinstance(value, str) or _is_array(value)
        expected = f"{_COLUMN_NAME}, or an array with a value for each row"
    elif field.metadata.get("metavar") == "COL":
        fits, expected = _names_columns(value), f"{_COLUMN_NAME}, or a list of them"
    elif get_origin(field.type) is Mapping:
        fits, expected = isinstance(value, Mapping), "a dict"
    elif field.type in (bool, bool | None):
        fits, expected = _is_truth_value(value), "True or False"
    elif field.type == str | None:
        fits, expected = isinstance(value, str), "text"
    else:
        return None
    return None if fits else expected


def _is_truth_value(value: Any) -> bool:
    """NumPy's booleans, 0 and 1 count too."""
    return not isinstance(value, Collection) and value in (True, False)


def _is_array(value: Any) -> bool:
    return isinstance(value, Collection) and not isinstance(value, Mapping | Set | bytes)


def _names_columns(value: Any) -> bool:
    return isinstance(value, Collection) and all(isinstance(name, str | Integral) for name in value)


@dataclass(frozen=True, kw_only=True)
class Reading(Checked):
    """How to read a file. Each is worked out from the file unless given."""

    sheet: str | int | None = setting(None, READING, "The sheet of a workbook.", metavar="NAME")
    skip_rows: int | None = setting(None, READING, "Lines to skip above the header.", least=0)
    header: bool | None = setting(None, READING, "Whether the first row holds the column names.")
    separator: str | None = setting(None, READING, "The character between fields.", metavar="CHAR")
    encoding: str | None = setting(None, READING, "The text encoding, such as cp1252.", metavar="NAME")
    decimal: Literal["point", "comma"] | None = setting(None, READING, "The decimal mark.")
    date_order: Literal["dmy", "mdy", "ymd"] | None = setting(None, READING, "How to read 03/04/20.")
    skip_bad_lines: bool = setting(False, READING, "Set aside lines with the wrong number of fields.")
    column_kinds: Mapping[str, str] = setting(
        {},
        COLUMNS,
        "Treat a column as a number, category, date, text, id or constant.",
        flag="--column",
        metavar="COL=KIND",
    )


@dataclass(frozen=True, kw_only=True)
class Settings(Reading):
    """How to cross-validate a table."""

    target: str | Sequence[str] = setting((), COMMON, "The column to predict.", metavar="COL")
    epochs: int | None = setting(
        None, COMMON, "Epochs for each fold (default 100, or as the built-in model needs).", least=1
    )
    folds: int = setting(5, COMMON, "Folds of the cross-validation.", least=2)
    batch_size: int | None = setting(None, COMMON, "Rows in a training step (default 32).", least=1)
    hyperparameters: Mapping[str, Any] = setting(
        {}, COMMON, "Fix one of the builder's hyperparameters.", flag="--set", metavar="NAME=VALUE"
    )
    time_limit: float | None = setting(None, COMMON, "Seconds that a run or sweep may take.", least=1)

    drop: str | Sequence[str] = setting((), COLUMNS, "Leave a column out.", metavar="COL")
    allow: str | Sequence[str] = setting(
        (), COLUMNS, "Use a column as a feature although it looks like a leak or a group.", metavar="COL"
    )
    kind: Literal["regression", "classification"] | None = setting(
        None, COLUMNS, "The kind of task (default: from the loss, or else the target)."
    )
    scale: Scale = setting("standard", COLUMNS, "How to scale number columns.")

    test_size: float = setting(0.2, SPLITS, "Share of rows held out for the test; 0 for none.", least=0)
    test_data: Any = setting(None, SPLITS, "A ready test table, instead of held-out rows.", metavar="FILE")
    repeats: int = setting(1, SPLITS, "Times to repeat the cross-validation, on new folds.", least=1)
    group: Any = setting(None, SPLITS, "Keep rows that share this column together.", metavar="COL", per_row=True)
    time: Any = setting(None, SPLITS, "Validate and test only on later rows.", metavar="COL", per_row=True)
    gap: int = setting(0, SPLITS, "Timestamps to leave out between the training rows and later ones.", least=0)
    split_seed: int = setting(0, SPLITS, "Seed of the test rows and the folds.", least=0)

    positive: Any = setting(None, CLASSES, "The positive one of two classes.", metavar="LABEL")
    threshold: float | str = setting(
        0.5,
        CLASSES,
        "The probability from which a row is positive, or f1 or balanced to choose it out of fold.",
        metavar="P|f1|balanced",
    )
    class_weight: str | Mapping[Any, float] | None = setting(
        None, CLASSES, "Weigh the classes equally in training.", metavar="balanced"
    )
    weight: Any = setting(None, CLASSES, "A column of row weights.", metavar="COL", per_row=True)

    seed: int = setting(0, TRAINING, "Seed of the weights and the shuffling.", least=0)
    monitor: str | None = setting(
        None, TRAINING, "The history column that picks epochs (default val_mae or val_loss).", metavar="NAME"
    )
    mode: Mode | None = setting(None, TRAINING, "Whether the monitor is best low or high.")
    final: Literal["ensemble", "refit"] | None = setting(
        None, TRAINING, "What predicts: a refit, or the fold models' mean (default for the built-in model)."
    )
    baselines: bool = setting(True, TRAINING, "Also score a linear model and boosted trees.")
    skip: int = setting(10, TRAINING, "Epochs cut from the truncated curve.", least=0)
    engine: Literal["auto", "compiled", "fit"] = setting("auto", TRAINING, "What runs the epochs.")
    jobs: int | None = setting(None, TRAINING, "Folds or trials at once (default: one a core).", least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.test_size >= 1:
            raise InputError(f"test_size (--test-size) is {self.test_size}; expected a share below 1, like 0.2.")


@dataclass(frozen=True, kw_only=True)
class Place(Checked):
    """Where to train. Unlike the settings, it neither travels with the work nor is stored."""

    cluster: Any = setting(
        None, TRAINING, "Train on the Dask cluster with this scheduler, such as tcp://host:8786.", metavar="ADDRESS"
    )


@dataclass(frozen=True, kw_only=True)
class Search(Checked):
    """How to sweep."""

    trials: int | None = setting(
        None, SEARCH, "Trials to run (default 40; a grid, Hyperband or a time limit sets its own).", least=1
    )
    search: Literal["random", "bayesian", "hyperband", "grid"] = setting(
        "random", SEARCH, "The keras-tuner oracle that proposes trials."
    )
    prune: bool = setting(True, SEARCH, "Stop a trial once it cannot win.")
    nested: int | None = setting(
        None,
        SEARCH,
        "Also score the whole search without bias, on this many outer folds.",
        least=2,
        metavar="K",
    )


def as_names(names: str | Sequence[str]) -> tuple[str, ...]:
    """A setting that takes one column or several, as a tuple."""
    return (names,) if isinstance(names, str) else tuple(names)
