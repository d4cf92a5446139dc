import keras
import numpy as np
import pytest
from keras_tuner import HyperParameters
from scipy.special import expit, softmax
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss, mean_absolute_error, mean_squared_error

from kexp.models import build
from kexp.models.trend import _ridge
from kexp.training.head import read_head

RANDOM = np.random.default_rng(0)
X = np.c_[RANDOM.uniform(-1.7, 1.7, (400, 2)), RANDOM.lognormal(size=400), RANDOM.integers(0, 2, 400)].astype("f")
SIGNAL = X[:, :1] + X[:, 1:2] ** 2
LABELS = {
    "regression": np.c_[1e-6 * SIGNAL, 1e6 * (5 - X[:, :1] + X[:, 2:3])].astype("f"),
    "binary": (SIGNAL > 1).astype("f"),
    "multilabel": (X[:, :2] > 0).astype("f"),
    "multiclass": np.digitize(SIGNAL[:, 0], [0, 1]).astype("int32"),
}


def calibrated(kind, y=None, x=X, numbers=3):
    y = LABELS[kind] if y is None else y
    keras.utils.set_random_seed(0)
    inputs = x.shape[1] if x.ndim == 2 else x.shape[1:]
    model = build(HyperParameters(), inputs, y.shape[1] if y.ndim == 2 else 3, kind, numbers, len(x), steps=140)
    for layer in model._flatten_layers():
        if hasattr(layer, "calibrate"):
            layer.calibrate(x, y)
    return model


def trained(kind):
    model = calibrated(kind)
    model.fit(X, LABELS[kind], batch_size=64, epochs=20, verbose=0)
    return model


@pytest.fixture(scope="module")
def regressor():
    return trained("regression")


def test_tiny_and_huge_targets_are_learned_together(regressor):
    errors = np.array(regressor(X)) - LABELS["regression"]
    assert (errors.std(axis=0) < 0.25 * LABELS["regression"].std(axis=0)).all()


def test_regression_scores_are_weighted_and_in_the_targets_units(regressor):
    y, predicted, weights = LABELS["regression"], np.array(regressor(X)), X[:, 3] * 2
    scores = regressor.test_on_batch(X, y, sample_weight=weights, return_dict=True)
    squares = mean_squared_error(y, predicted, sample_weight=weights) * weights.mean()
    assert scores["loss"] == pytest.approx(squares, rel=1e-3)
    assert scores["mae"] == pytest.approx(mean_absolute_error(y, predicted), rel=1e-3)
    assert regressor.history.history["mae"][-1] == pytest.approx(scores["mae"], rel=0.1)


def test_a_trend_goes_on_but_an_outlier_in_a_long_tail_does_not(regressor):
    rows = np.array([[2, 0, 1, 0], [5, 0, 1, 0], [0, 0, 100, 0], [0, 0, 1e30, 0]], "f")
    near, far, outlier, wild = np.array(regressor(rows))[:, 1]
    assert far - near == pytest.approx(-3e6, rel=0.05)
    assert outlier == wild


def test_a_saved_model_predicts_alike(regressor, tmp_path):
    regressor.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", safe_mode=True)
    assert np.array_equal(loaded(X * 2), regressor(X * 2))


def test_classes_are_learned_and_their_loss_is_the_log_loss():
    model, y = trained("multiclass"), LABELS["multiclass"]
    loss = log_loss(y, softmax(np.array(model(X), "float64"), axis=1))
    assert loss < 0.15
    assert float(model.loss(y, model(X))) == pytest.approx(loss, rel=1e-3)


@pytest.mark.parametrize(("kind", "size"), [("binary", 2), ("multilabel", 2), ("multiclass", 3)])
def test_the_prediction_is_the_members_mean_probability(kind, size):
    model = calibrated(kind)
    logits = np.array(model(X, training=True))
    chances = (softmax(logits, axis=-1) if kind == "multiclass" else expit(logits)).mean(axis=0)
    values = read_head(model, kind, size, X).values(np.array(model(X)))
    assert values[:, -chances.shape[1] :] == pytest.approx(chances, abs=1e-5)
    if kind != "multiclass":
        loss = log_loss(LABELS[kind].ravel(), chances.ravel())
        assert float(model.loss(LABELS[kind], model(X))) == pytest.approx(loss, rel=1e-4)


@pytest.mark.parametrize(("x", "numbers"), [(X, 0), (np.zeros_like(X), 4), (X.reshape(-1, 2, 2), 0)])
def test_a_constant_target_is_predicted_from_flags_constants_or_images(x, numbers):
    model = calibrated("regression", np.full((len(x), 1), 7, "f"), x, numbers)
    assert (np.array(model(x)) == 7).all()


def test_muon_trains_the_first_hidden_layer_alone(regressor):
    weights = regressor.trainable_weights
    by_muon = [weight.path for weight in weights if not regressor.optimizer._should_use_adamw(weight)]
    assert [path.split("/")[-2:] for path in by_muon] == [["hidden_1", "kernel"]]


@pytest.mark.parametrize("shape", [(50, 5), (5, 50_000)])
def test_a_trends_slopes_are_ridges_however_wide_the_table(shape):
    x, y = np.random.default_rng(0).normal(size=shape), np.random.default_rng(1).normal(3, size=(shape[0], 2))
    assert np.allclose(_ridge(x - x.mean(axis=0), y), Ridge(alpha=shape[1]).fit(x, y).coef_.T, atol=1e-12)
