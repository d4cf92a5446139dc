"""Encoders and models: saved, loaded, and applied to new rows."""

import math
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd

import kexp.models  # noqa: F401  (registers the built-in model's layers)
from kexp.data.encoding import Encoder, Features
from kexp.data.target import Target
from kexp.errors import InputError
from kexp.io import folders
from kexp.io.atomic import writing
from kexp.io.reading import read_like
from kexp.io.table import Column, rows_in_block
from kexp.results.predictions import columns_for, prediction_table
from kexp.settings import Reading
from kexp.training.head import Head, outputs_of
from kexp.training.rows import Array
from kexp.training.saving import load_model, save_model

DESCRIPTION = "predictor.json"


@dataclass(frozen=True)
class Network:
    """A model, the encoder that it was trained behind, and the class weights that it was trained under."""

    encoder: Encoder
    model: keras.Model
    head: Head
    class_weights: Array | None = None

    def values(self, x: Array) -> Array:
        """For encoded rows: numbers in the target's units, or probabilities free of the class weights' pull."""
        values = self.head.values(outputs_of(self.model, x))
        if self.class_weights is None:
            return values
        values = values / self.class_weights
        return np.asarray(values / values.sum(axis=1, keepdims=True))

    def parameters(self, target: Target) -> dict[str, pd.DataFrame]:
        """Each weight as a table, with the inputs and outputs under their names."""
        weights = self.model.weights
        outputs = target.classes if target.kind in ("binary", "multiclass") else target.names
        tables = {}
        for weight in weights:
            array = np.atleast_2d(weight.numpy())
            table = pd.DataFrame(array.reshape(-1, array.shape[-1]))
            table.index, table.columns = table.index + 1, pd.RangeIndex(1, table.shape[1] + 1)
            if weight is weights[0] and len(table) == len(self.encoder.layout.names):
                table.index = pd.Index(self.encoder.layout.names)
            if any(weight is own for own in self.model.layers[-1].weights) and table.shape[1] == self.head.width:
                table.columns = pd.Index(outputs[-self.head.width :])
            tables["/".join(weight.path.split("/")[-2:])] = table
        return tables


@dataclass(frozen=True)
class Predictor:
    """Networks whose values are averaged: one after a refit, one for each fold in an ensemble."""

    networks: Sequence[Network]
    target: Target
    threshold: float
    columns: Sequence[Column]
    # Every column of the training file, by which a new file with no header is matched.
    file_columns: Sequence[str]

    def values(self, features: Features) -> Array:
        each = (network.values(network.encoder.transform(features)) for network in self.networks)
        return np.asarray(sum(each) / len(self.networks))

    def tables(
        self, source: Any, reading: Reading, keep: Sequence[str], margins: Array | None, note: Callable[[str], None]
    ) -> Iterator[pd.DataFrame]:
        """Predictions for a file, DataFrame or array, a block of rows at a time. `margins` add an interval."""
        far: Counter[str] = Counter()
        for features, kept in self._blocks(source, reading, keep, note):
            far.update(self.networks[0].encoder.far_outside(features))
            values = self.values(features)
            table = prediction_table(self.target, values, self.threshold)
            if margins is not None:
                table[columns_for("lower", self.target)] = values - margins
                table[columns_for("upper", self.target)] = values + margins
            if clash := set(kept.columns) & set(table.columns):
                raise InputError(f'--keep "{clash.pop()}" has the name of an output column. Rename it.')
            yield pd.concat([kept, table.set_axis(kept.index)], axis=1)
        for column, rows in far.items():
            note(f'"{column}" lies far outside its training range in {rows:,} row(s); trust those less.')

    def _blocks(
        self, source: Any, reading: Reading, keep: Sequence[str], note: Callable[[str], None]
    ) -> Iterator[tuple[Features, pd.DataFrame]]:
        is_table = isinstance(source, str | Path | pd.DataFrame)
        if self.columns and is_table:
            rows = rows_in_block(math.prod(self.networks[0].encoder.layout.shape) + self.target.outputs)
            return read_like(
                source, self.columns, reading, keep=keep, file_columns=self.file_columns, chunk_rows=rows, on_note=note
            )
        if self.columns or isinstance(source, str | Path):
            trained_on = "a table, so give it a file or DataFrame" if self.columns else "arrays, so give it one"
            raise InputError(f"cannot predict from a {type(source).__name__}: the run was trained on {trained_on}.")
        return iter([(np.asarray(source), pd.DataFrame(index=pd.RangeIndex(len(source))))])

    def save(self, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)  # left by an attempt that was interrupted
        with writing(folder):
            folder.mkdir()
        for number, network in enumerate(self.networks, start=1):
            save_model(network.model, folder / f"model_{number}.keras")
        description = {
            "format": folders.FORMAT,
            "target": self.target.to_dict(),
            "threshold": self.threshold,
            "columns": [asdict(column) for column in self.columns],
            "file_columns": self.file_columns,
            "networks": [
                {"encoder": n.encoder.to_dict(), "head": asdict(n.head), "class_weights": n.class_weights}
                for n in self.networks
            ],
        }
        folders.write_json(folder / DESCRIPTION, description)

    @classmethod
    def load(cls, folder: Path) -> "Predictor":
        stored = folders.read_json(folder / DESCRIPTION)
        with folders.reading(folder / DESCRIPTION):
            networks = [
                Network(
                    Encoder.from_dict(network["encoder"]),
                    load_model(folder / f"model_{number}.keras"),
                    Head(**network["head"]),
                    network["class_weights"] and np.array(network["class_weights"]),
                )
                for number, network in enumerate(stored["networks"], start=1)
            ]
            target, columns = Target.from_dict(stored["target"]), [Column(**column) for column in stored["columns"]]
            return cls(networks, target, stored["threshold"], columns, stored["file_columns"])
