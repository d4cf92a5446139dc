import numpy as np
import pandas as pd
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from kexp.crossval import baselines
from kexp.crossval.problem import Recipe, pose, target_of
from kexp.data.dataset import load_dataset
from kexp.settings import Settings


def test_the_linear_baseline_of_each_weighted_target_is_scikit_learns(monkeypatch):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(60, 2)), rng.uniform(0.1, 9, 60)
    y = x @ [[1, 2], [3, -1]] + rng.normal(size=(60, 2))
    settings = Settings(target=["p", "q"], weight="w")
    sample = load_dataset(pd.DataFrame(np.c_[x, y, weights], columns=list("abpqw")), settings)
    problem = pose(Recipe("task", settings), sample, target_of(sample, settings, None))
    fold = problem.split.folds[0]
    monkeypatch.setattr(baselines, "_trees", lambda *_: DummyRegressor())
    ridge = make_pipeline(StandardScaler(), Ridge())
    ridge.fit(x[fold.train], y[fold.train], ridge__sample_weight=weights[fold.train])
    linear = baselines._fold_values(problem, fold)["linear"]
    np.testing.assert_allclose(linear, ridge.predict(x[fold.validation]), atol=1e-4)
