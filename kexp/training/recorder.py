"""What is kept of a model's training: its history, and its weights at the epochs it may be scored at."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np
from keras.callbacks import Callback, LambdaCallback

from kexp.errors import TrainingError
from kexp.results.curves import as_cost
from kexp.training.callbacks import has_settable_rate
from kexp.training.metrics import Monitor
from kexp.training.rows import Array, Logs

History = dict[str, list[float]]
# Called with the history after every epoch. True ends the training there; raising abandons it.
Watcher = Callable[[History], bool]


@dataclass
class Trained:
    """`weights` holds the model as it was validated at some epochs, and `last` at the last.

    `final` is the model as training left it: callbacks or a moving average may have changed it at the end.
    Only a model that trained alone has it. `halted` says that the watcher ended the training.
    """

    history: History = field(default_factory=dict)
    rates: list[float] = field(default_factory=list)
    weights: dict[int, list[Array]] = field(default_factory=dict)
    last: list[Array] = field(default_factory=list)
    final: list[Array] = field(default_factory=list)
    halted: bool = False

    @property
    def epochs(self) -> int:
        return len(self.history.get("loss", ()))


class Recorder:
    """Fills in a `Trained`, and stops a model that has diverged.

    It keeps the weights of the best epochs within `budget` bytes; given any budget, at least the very best.
    """

    def __init__(self, name: str, monitor: Monitor, budget: int, watch: Watcher) -> None:
        self.trained = Trained()
        self._name, self._monitor, self._budget, self._watch = name, monitor, budget, watch

    def after(self, callbacks: list[Callback], model: keras.Model) -> list[Callback]:
        """Logs are taken last, once every callback has added its own."""

        def note_rate(index: int, logs: Logs) -> None:
            if callbacks and has_settable_rate(model):
                self.trained.rates.append(float(model.optimizer.learning_rate.numpy()))

        def note_epoch(index: int, logs: Logs) -> None:
            self.note_epoch(logs)
            if self.trained.halted:
                model.stop_training = True

        return [*callbacks, LambdaCallback(on_epoch_begin=note_rate, on_epoch_end=note_epoch)]

    def note_weights(self, weights: list[Array]) -> None:
        self.trained.last = weights

    def note_epoch(self, logs: Logs) -> None:
        history, before = self.trained.history, self.trained.epochs
        history |= {name: [np.nan] * before for name in logs if name not in history}
        for name, curve in history.items():
            curve.append(_as_number(logs.get(name)))
        self._check_finite(before + 1, logs)
        if self._budget:
            self._keep_weights(before + 1)
        self.trained.halted = self._watch(history)

    def _check_finite(self, epoch: int, logs: Logs) -> None:
        # XLA's ReLU can turn NaN into 0, so a finite loss does not prove the weights finite.
        losses = [logs["loss"], logs.get("val_loss", 0.0)]
        if not math.isfinite(sum(losses)) or any(np.isnan(weight).any() for weight in self.trained.last):
            raise TrainingError(
                f"{self._name} diverged at epoch {epoch}: its loss or weights are NaN or infinite.\n"
                "Lower the learning rate, scale the inputs, or clip the gradients with clipnorm=1."
            )

    def _keep_weights(self, epoch: int) -> None:
        kept, monitor = self.trained.weights, self._monitor
        if monitor.name not in self.trained.history:
            raise TrainingError(f"no callback reported {monitor.name}. Check the spelling of --monitor.")
        kept[epoch] = self.trained.last
        if len(kept) > 1 and len(kept) * sum(weight.nbytes for weight in self.trained.last) > self._budget:
            cost = as_cost(self.trained.history[monitor.name], monitor.mode)
            del kept[max(kept, key=lambda epoch: (cost[epoch - 1], epoch))]


def _as_number(value: Any) -> float:
    """A metric with a value for each class is averaged; a log that is no number is left blank."""
    try:
        return value if isinstance(value, float) else float(np.mean(value))
    except (TypeError, ValueError):
        return np.nan
