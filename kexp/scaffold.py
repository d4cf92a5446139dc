"""`kexp new`: a first experiment file for a table."""

import json
import math
import os
from pathlib import Path
from typing import Any

from kexp.data.dataset import load_dataset
from kexp.data.target import describe_target
from kexp.errors import InputError
from kexp.io.atomic import replacing, writing
from kexp.io.reading.sources import expanded
from kexp.settings import Reading, Settings

TEMPLATE = """\
from pathlib import Path

import keras
from keras import layers

import kexp

DATA = Path(__file__).parent / {data}


def build(hp):
    width = hp.Int("width", 16, 256, step=2, sampling="log", default=64)
    rate = hp.Float("learning_rate", 1e-4, 1e-1, sampling="log", default=1e-3)
    model = keras.Sequential(
        [
            layers.Dense(width, activation="relu"),
            layers.Dense(width, activation="relu"),
{head}
        ]
    )
    model.compile(optimizer=keras.optimizers.Adam(rate), loss="{loss}", metrics=["{metric}"])
    return model


task = kexp.Task({arguments})
"""


def write_experiment(name: str, data: Path, target: str, **reading: Any) -> Path:
    """`reading` holds settings of `Reading`, which the experiment then keeps."""
    path = expanded(name) if name.endswith(".py") else Path("experiments", f"{name}.py")
    if path.exists():
        raise InputError(f"{path} already exists, and is never overwritten. Choose another name.")
    dataset = load_dataset(data, Settings(target=target, **vars(Reading(**reading))))
    found = describe_target(dataset)
    if found.kind == "regression":
        truth = dataset.truth.iloc[:, 0]
        digits = 1 - math.floor(math.log10(truth.std()))
        spread, centre = round(float(truth.std()), digits), round(float(truth.mean()), digits)
        scaling = f"layers.Rescaling({spread}, offset={centre}),  # to the target's size"
        head, loss, metric = ["layers.Dense(1),", scaling], "mse", "mae"
    elif found.kind == "binary":
        head, loss, metric = ['layers.Dense(1, activation="sigmoid"),'], "binary_crossentropy", "accuracy"
    else:
        softmax = f'layers.Dense({found.outputs}, activation="softmax"),'
        head, loss, metric = [softmax], "sparse_categorical_crossentropy", "accuracy"
    source = TEMPLATE.format(
        data=_quoted(_seen_from(path.parent.resolve(), expanded(data).resolve()).as_posix()),
        arguments=_arguments(found.names[0], reading),
        head="\n".join(" " * 12 + line for line in head),
        loss=loss,
        metric=metric,
    )
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(source.encode(errors="backslashreplace"))
    return path


def _arguments(target: str, reading: dict[str, Any]) -> str:
    """On one line, or with reading settings, on a line each."""
    usual = ["DATA", f"target={_quoted(target)}", "build=build", "folds=5", "epochs=100", "batch_size=32"]
    given = [f"{name}={_quoted(value) if isinstance(value, str | dict) else value}" for name, value in reading.items()]
    return "".join(f"\n    {argument}," for argument in usual + given) + "\n" if given else ", ".join(usual)


def _seen_from(folder: Path, file: Path) -> Path:
    """Windows has no relative path from one drive to another."""
    return Path(os.path.relpath(file, folder)) if file.drive == folder.drive else file


def _quoted(text: str | dict[str, str]) -> str:
    return json.dumps(text, ensure_ascii=False)
