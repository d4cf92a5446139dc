"""The tables of the quality benchmark, and their one split into training and test rows."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn import datasets as scikit_learn
from sklego import datasets as scikit_lego

# From the folder of real files to a table.
Source = Callable[[Path], pd.DataFrame]


@dataclass(frozen=True)
class Table:
    source: Source
    target: str
    kind: Literal["regression", "classification"]
    dropped: tuple[str, ...] = ()

    def split(self, folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Three quarters of the distinct, labelled rows train."""
        rows = self.source(folder).drop(columns=list(self.dropped))
        rows = rows.dropna(subset=[self.target]).drop_duplicates()
        rows = rows.iloc[np.random.RandomState(0).permutation(len(rows))]
        return rows.iloc[: len(rows) * 3 // 4], rows.iloc[len(rows) * 3 // 4 :]


def file(name: str, **options: Any) -> Source:
    return lambda folder: pd.read_csv(folder / name, **options)


def numbered(columns: int) -> list[str]:
    return [*(f"x{number}" for number in range(1, columns)), "target"]


# The built-in model's rules were chosen on the training rows of these.
DEVELOPMENT = {
    "abalone": Table(file("seed/abalone.data", names=numbered(9)), "target", "regression"),
    "hr": Table(file("seed/HR_comma_sep.csv"), "left", "classification"),
    "california": Table(file("tables/california_housing.csv"), "median_house_value", "regression"),
    "adult": Table(
        file("tables/adult.csv", names=numbered(15), skipinitialspace=True, na_values="?"),
        "target",
        "classification",
    ),
    "white_wine": Table(file("tables/winequality-white.csv", sep=";"), "quality", "regression"),
    "titanic": Table(
        file("tables/titanic.csv"), "Survived", "classification", ("PassengerId", "Name", "Ticket", "Cabin")
    ),
    "telco": Table(file("tables/telco_churn.csv", na_values=" "), "Churn", "classification", ("customerID",)),
    "diamonds": Table(file("tables/diamonds.csv"), "price", "regression"),
    "bike": Table(file("tables/bike_hour.csv"), "cnt", "regression", ("instant", "dteday", "casual", "registered")),
}

# No choice may be made on these, or they stop saying how the model does on a new table.
UNTOUCHED = {
    "diabetes": Table(lambda _: scikit_learn.load_diabetes(as_frame=True, scaled=False).frame, "target", "regression"),
    "breast_cancer": Table(lambda _: scikit_learn.load_breast_cancer(as_frame=True).frame, "target", "classification"),
    "digits": Table(lambda _: scikit_learn.load_digits(as_frame=True).frame, "target", "classification"),
    "hearts": Table(lambda _: scikit_lego.load_hearts(as_frame=True), "target", "classification"),
    "chicken": Table(lambda _: scikit_lego.load_chicken(as_frame=True), "weight", "regression"),
    "penguins": Table(file("tables/penguins.csv"), "species", "classification"),
}

TABLES = DEVELOPMENT | UNTOUCHED
