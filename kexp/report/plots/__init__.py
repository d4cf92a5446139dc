"""Plots, as matplotlib figures that belong to no window and display in a notebook."""

from kexp.report.plots.learning import curve, training
from kexp.report.plots.mistakes import calibration, errors, importance, ranking, residuals

__all__ = ["calibration", "curve", "errors", "importance", "ranking", "residuals", "training"]
