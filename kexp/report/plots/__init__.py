"""Plots, as matplotlib figures that belong to no window and display in a notebook."""

from kexp.report.plots.learning import comparison, curve, training
from kexp.report.plots.mistakes import calibration, errors, importance, ranking, residuals
from kexp.report.plots.search import hyperparameters, progress, width_against_rate

__all__ = [
    "calibration",
    "comparison",
    "curve",
    "errors",
    "hyperparameters",
    "importance",
    "progress",
    "ranking",
    "residuals",
    "training",
    "width_against_rate",
]
