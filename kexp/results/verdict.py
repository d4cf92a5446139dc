"""Whether a run is any good: how it stands against its baselines, and whether it trained long enough."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from kexp.results.curves import Floats, as_cost, fold_curves
from kexp.results.paired import overlap, paired_difference
from kexp.results.record import Record

Length = Literal["too short", "enough", "overfitted", "unstable", "stopped early"]

# Smaller relative changes of the monitor are not worth a user's attention.
WORTH_MORE_EPOCHS = 0.005
WORTH_FEWER_EPOCHS = 0.01


@dataclass(frozen=True)
class Standing:
    """The network against one baseline, on the run's `metric`."""

    baseline: str
    network_error: float
    baseline_error: float
    folds_won: int
    beyond_noise: bool

    @property
    def ahead(self) -> bool:
        return self.network_error < self.baseline_error


def standings(record: Record) -> list[Standing]:
    folds, metric = record.summary["folds"], record.summary["metric"]
    network = record.fold_errors(metric)

    def against(name: str) -> Standing:
        baseline = record.fold_errors(metric, name)
        clear = paired_difference(network - baseline, overlap(folds)).beyond_noise
        return Standing(name, network.mean(), baseline.mean(), int((network < baseline).sum()), clear)

    return [against(name) for name in record.summary["baselines"]]


def training_length(record: Record) -> Length:
    """How training ended. It is judged on tenths of the curve, because single epochs are noisy."""
    summary = record.summary
    if len(record.curve) < (summary["settings"]["epochs"] or 0):
        return "stopped early"
    curves = as_cost(fold_curves(record.history, summary["monitor"]), summary["mode"])
    cost, noise = _tenths(curves), _noise(curves.mean(axis=0))
    last, best = cost.shape[1] - 1, int(cost.mean(axis=0).argmin())
    if best == last:
        improving = last == 0 or _worse(cost[:, last - 1], cost[:, last], WORTH_MORE_EPOCHS, noise)
        return "too short" if improving else "enough"
    if not _worse(cost[:, last], cost[:, best], WORTH_FEWER_EPOCHS, noise):
        return "enough"
    training_loss = _tenths(fold_curves(record.history, "loss")).mean(axis=0)
    return "overfitted" if training_loss[last] < training_loss[best] else "unstable"


def _tenths(curves: Floats) -> Floats:
    parts = np.array_split(curves, min(10, curves.shape[1]), axis=1)
    return np.column_stack([part.mean(axis=1) for part in parts])


def _noise(curve: Floats) -> float:
    """The standard error of the gap between two tenths, from the jitter of the curve's later half."""
    # Second differences remove the trend, and have six times the variance of one epoch.
    jitter = np.diff(curve[len(curve) // 2 :], 2)
    return float(np.sqrt(np.mean(jitter**2) / 6 * 2 / max(1, len(curve) / 10))) if len(jitter) else 0.0


def _worse(cost: Floats, reference: Floats, share: float, noise: float) -> bool:
    """Whether the cost is higher in most folds, and on average by more than this share and than chance."""
    by_enough = cost.mean() - reference.mean() > max(share * abs(reference.mean()), 3 * noise)
    return bool(by_enough and np.mean(cost > reference) > 0.5)
