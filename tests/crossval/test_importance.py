from types import SimpleNamespace

import numpy as np
import pytest

from kexp.crossval.outcomes import _importance
from kexp.crossval.problem import Recipe, pose, target_of
from kexp.data.dataset import load_dataset
from kexp.settings import Settings


def test_each_column_of_an_exact_linear_model_matters_as_its_coefficient():
    """Shuffling a column of unit variance leaves an error of √2 times its coefficient."""
    x, slopes = np.random.default_rng(0).normal(size=(4000, 13)), np.random.default_rng(1).permutation(13)[:, None]
    settings = Settings(test_size=0)
    sample = load_dataset((x, (x @ slopes).ravel()), settings)
    problem = pose(Recipe("linear", settings), sample, target_of(sample, settings, "regression"))
    fold = problem.split.folds[0]
    study = SimpleNamespace(truth=problem.truth, metric="rmse", member=lambda fold: SimpleNamespace(seed=0))
    model = SimpleNamespace(count_params=lambda: 13)
    network = SimpleNamespace(encoder=problem.encoder(fold), model=model, values=lambda rows: rows @ slopes)
    found = _importance(study, fold, network, x[fold.validation], epochs=100)
    assert found == pytest.approx({f"x_{n}": 2**0.5 * s for n, s in enumerate(slopes.ravel(), 1)}, rel=0.1, abs=1e-4)
