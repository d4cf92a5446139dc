"""What is kept of a model's training: its history, and its weights at the epochs it may be scored at."""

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
    """

    history: History = field(default_factory=dict)
    rates: list[float] = field(default_factory=list)
    weights: dict[int, list[Array]] = field(default_factory=dict)
    last: list[Array] = field(default_factory=list)
    final: list[Array] = field(default_factory=list)

    @property
    def epochs(self) -> int:
        return len(self.history.get("loss", ()))


class Recorder:
    """Fills in a `Trained`, and stops a model that has diverged.

    It keeps the weights of the best epochs within `budget` bytes; given any budget, at least the very best.
    """

    def __init__(self, model: keras.Model, name: str, monitor: Monitor, budget: int, watch: Watcher) -> None:
        self.trained = Trained()
        self._model, self._name, self._monitor, self._watch = model, name, monitor, watch
        self._budget = budget

    def after(self, callbacks: list[Callback]) -> list[Callback]:
        """Logs are taken last, once every callback has added its own."""
        rates = self._note_rate if callbacks and has_settable_rate(self._model) else None
        return [*callbacks, LambdaCallback(on_epoch_begin=rates, on_epoch_end=self._note_epoch)]

    def note_weights(self, weights: list[Array]) -> None:
        self.trained.last = weights

    def _note_rate(self, index: int, logs: Logs) -> None:
        self.trained.rates.append(float(self._model.optimizer.learning_rate.numpy()))

    def _note_epoch(self, index: int, logs: Logs) -> None:
        history = self.trained.history
        for name in [*history, *(name for name in logs if name not in history)]:
            history.setdefault(name, [np.nan] * index).append(_as_number(logs.get(name)))
        self._check_finite(index + 1, logs)
        if self._budget:
            self._keep_weights(index + 1)
        if self._watch(history):
            self._model.stop_training = True

    def _check_finite(self, epoch: int, logs: Logs) -> None:
        # XLA's ReLU can turn NaN into 0, so a finite loss does not prove the weights finite.
        losses = [logs["loss"], logs.get("val_loss", 0.0)]
        if not np.isfinite(sum(losses)) or any(np.isnan(weight).any() for weight in self.trained.last):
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
