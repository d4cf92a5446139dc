"""Models as `.keras` files, which are opened without running any code that they hold."""

import io
import re
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import keras
from keras.src.saving import saving_lib

from kexp.errors import InputError, described
from kexp.io.atomic import replacing, writing
from kexp.io.folders import damaged
from kexp.training.programs import stock_config

CUSTOMISABLE = (keras.Layer, keras.Regularizer, keras.Initializer, keras.constraints.Constraint)
ADVICE = (
    "A Lambda or local function cannot be reloaded: use a Layer subclass with get_config, "
    "or a function marked @keras.saving.register_keras_serializable()."
)


def save_model(model: keras.Model, path: Path) -> None:
    """A model that Keras cannot describe leaves its weights instead."""
    if archive := _archive(model):
        with replacing(path) as file:
            file.write(archive)
    else:
        with writing(path):
            model.save_weights(path.with_suffix(".weights.h5"))


def _archive(model: keras.Model) -> bytes | None:
    """Made in memory, since `model.save` reports a full disk as it does a model that it cannot describe."""
    with warnings.catch_warnings(action="ignore"), io.BytesIO() as file:
        # A custom loss or metric would keep plain Keras from opening the file, and predicting needs neither.
        compiled, model.compiled = model.compiled, model.compiled and stock_config(model) is not None
        if model.compiled and not model.optimizer.built:
            model.optimizer.build(model.trainable_variables)
        try:
            saving_lib.save_model(model, file)
            return file.getvalue()
        except (TypeError, ValueError, NotImplementedError):
            return None
        finally:
            model.compiled = compiled


def load_model(path: Path) -> keras.Model:
    if path.with_suffix(".weights.h5").exists():
        raise InputError(f"Keras could not save the model of {path.parent}, only its weights. {ADVICE}")
    defined = {kind.__name__: kind for base in CUSTOMISABLE for kind in _custom_subclasses(base)}
    try:
        return keras.saving.load_model(path, custom_objects=defined, compile=False, safe_mode=True)
    except Exception as error:
        if re.search("safe_mode|unsafe", str(error)):
            raise InputError(f"{path} holds Python code, which kexp does not run. {ADVICE}") from None
        if missing := re.findall(r"Could not (?:locate|deserialize) (?:class|function) '(.+?)'", str(error)):
            raise InputError(
                f"{path} uses the custom object {missing[-1]}. Import the module that defines it first "
                f"(kexp predict --import FILE). {ADVICE}"
            ) from None
        if isinstance(error, TypeError):
            raise InputError(
                f"Keras cannot rebuild a custom class of {path} from its config: {str(error).splitlines()[-1]}\n"
                "Give that class a get_config, and an __init__ that passes **kwargs on."
            ) from None
        raise damaged(path, described(error)) from None


def why_unloadable(model: keras.Model) -> str | None:
    """Found by saving and loading it, unless it is made of Keras's own parts."""
    if stock_config(model):
        return None
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.keras")
        try:
            save_model(model, path)
            load_model(path)
        except InputError as problem:
            cause = str(problem).replace(str(path), "it").replace(folder, "this run")
            return f"This model will train, and predict in this process, but its saved file will not load: {cause}"
    return None


def _custom_subclasses(base: type) -> Iterator[type]:
    """Classes that the program has itself defined or imported. Those defined last come last, and so win."""
    kinds: list[type] = base.__subclasses__()
    for kind in kinds:
        if not kind.__module__.startswith("keras."):
            yield kind
        yield from _custom_subclasses(kind)
