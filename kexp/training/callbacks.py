"""Users' Keras callbacks: a fresh set for each fold, and what stands in for validation in the refit."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import keras
from keras.callbacks import Callback

from kexp.errors import InputError, described, not_found
from kexp.training.rows import Logs

Callbacks = Sequence[Callback] | Callable[[], Sequence[Callback]]

FILE_SETTINGS = ("filepath", "filename")
FOLDER_SETTINGS = ("log_dir", "directory")
WITHIN_EPOCH_HOOKS = [
    *(f"on_{phase}batch_{edge}" for phase in ("", "train_", "test_") for edge in ("begin", "end")),
    "on_test_begin",
    "on_test_end",
]


def fresh(callbacks: Callbacks) -> list[Callback]:
    """Callbacks that share no state with any other fold's."""
    try:
        made = keras.tree.flatten(callbacks() if callable(callbacks) else copy.deepcopy(list(callbacks)))
    except Exception as error:
        raise InputError(
            f"cannot make the callbacks: {described(error)}\n"
            "Expected a list that can be copied, or a function that returns a new list."
        ) from error
    for callback in made:
        if not isinstance(callback, Callback):
            raise InputError(f"callbacks holds {callback!r}; expected Keras callbacks.")
        if isinstance(callback, keras.callbacks.BackupAndRestore):
            raise InputError("BackupAndRestore would resume a fold without its history. Use --out to resume.")
    # A function may hand out the same objects each time.
    return [copy.copy(callback) for callback in made]


def redirect(callbacks: Sequence[Callback], folder: Path) -> None:
    """Send the callbacks' files to `folder`, inside the place that they name."""
    for callback in callbacks:
        for setting in FILE_SETTINGS + FOLDER_SETTINGS:
            if not isinstance(place := getattr(callback, setting, None), str | Path):
                continue
            path = Path(place)
            moved = path.parent / folder / path.name if setting in FILE_SETTINGS else path / folder
            if "{" not in str(moved.parent):
                moved.parent.mkdir(parents=True, exist_ok=True)
            setattr(callback, setting, type(place)(moved))


def check_monitors(callbacks: Sequence[Callback], model: keras.Model) -> None:
    """Keras would train on with a warning each epoch. A custom callback may report more than the model does."""
    known = [prefix + name for prefix in ("val_", "") for name in model.get_metrics_result()]
    stock = (
        type(c).__module__.startswith("keras.") and type(c) is not keras.callbacks.LambdaCallback for c in callbacks
    )
    for callback in callbacks if all(stock) else ():
        if getattr(callback, "monitor", known[0]) not in known:
            raise not_found("metric", callback.monitor, known, f"the model, for {type(callback).__name__} to watch")


def acts_within_epochs(callback: Callback) -> bool:
    # A checkpoint by epoch ignores its batch hook, and kexp itself stops at NaN.
    if type(callback) is keras.callbacks.ModelCheckpoint:
        return bool(callback.save_freq != "epoch")
    return type(callback) is not keras.callbacks.TerminateOnNaN and any(
        getattr(getattr(callback, hook), "__func__", None) is not getattr(Callback, hook) for hook in WITHIN_EPOCH_HOOKS
    )


def has_settable_rate(model: keras.Model) -> bool:
    """False under a schedule, which the optimizer applies by itself."""
    return isinstance(model.optimizer.learning_rate, keras.Variable)


@dataclass(frozen=True)
class Script:
    """What the folds did at each epoch, for a refit to follow: it has no validation rows of its own."""

    rates: Sequence[float]
    validation: Mapping[str, Sequence[float]]

    def around(self, callbacks: Sequence[Callback], model: keras.Model) -> list[Callback]:
        """The callbacks of a refit. Those that watch a metric give way to the folds' learning rates."""

        def lend_validation(epoch: int, logs: Logs) -> None:
            logs.update({name: curve[epoch] for name, curve in self.validation.items()})

        def set_rate(epoch: int, logs: Logs) -> None:
            if self.rates:
                model.optimizer.learning_rate = float(self.rates[epoch])

        def go_on(epoch: int, logs: Logs) -> None:
            model.stop_training = False

        return [
            keras.callbacks.LambdaCallback(on_epoch_end=lend_validation),
            *(callback for callback in callbacks if not hasattr(callback, "monitor")),
            keras.callbacks.LambdaCallback(on_epoch_begin=set_rate, on_epoch_end=go_on),
        ]
