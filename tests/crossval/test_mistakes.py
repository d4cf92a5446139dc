"""Mistakes are caught before training, and builders of every usual form are not mistakes."""

import keras
import keras_tuner
import pytest
from keras import layers

import kexp
from kexp.crossval.fingerprint import digest_of
from kexp.training.trainer import Trainer
from tests.tasks import builder, table, task

SHARED = builder()()


def compiled(model):
    model.compile("adam", "mse")
    return model


def tunable(hp):
    return builder(hidden=hp.Int("width", 2, 9))()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"drop": "shaed"}, 'Did you mean "shade"'),
        ({"folds": 200}, "folds"),
        ({"epochs": 0}, r"--epochs\) is 0"),
        ({"scale": "robust"}, "one of standard, minmax, none"),
        ({"build": lambda: keras.Sequential([layers.Dense(1)])}, "not compiled"),
        ({"build": lambda: None}, "return model"),
        ({"build": SHARED}, "not build=build_model\\(\\)"),
        ({"build": lambda: SHARED}, "same layers"),
        ({"build": lambda: 1 / 0}, r"ZeroDivisionError.*test_mistakes.py, line"),
        ({"build": lambda hp, depth: None}, '"depth"'),
        ({"build": lambda: compiled(keras.Sequential([keras.Input((9,)), layers.Dense(1)]))}, r"\(9,\).*\(5,\)"),
        ({"build": builder(3)}, r"Dense\(1\)"),
        ({"build": builder(2, "softmax", "sparse_categorical_crossentropy"), "target": "grade"}, r"Dense\(3\)"),
        ({"build": builder(1, None, "binary_crossentropy"), "target": "answer"}, "from_logits"),
        ({"build": builder(1, "sigmoid", "binary_crossentropy")}, "continuous"),
        ({"target": "grade"}, "holds words"),
        ({"build": tunable, "hyperparameters": {"widht": 3}}, 'Did you mean "width"'),
        ({"class_weight": "balanced"}, "--class-weight"),
        ({"callbacks": [keras.callbacks.EarlyStopping("val_mea")]}, 'Did you mean "val_mae"'),
        ({"threshold": 7}, "--threshold"),
        ({"engine": "compiled", "callbacks": [keras.callbacks.LambdaCallback(on_train_batch_end=print)]}, "auto"),
    ],
)
def test_one_clear_error_before_training(settings, message, monkeypatch, tmp_path):
    monkeypatch.delattr(Trainer, "train")
    with pytest.raises(kexp.InputError, match=message):
        task(**settings).cross_validate(tmp_path / "run")
    assert not list(tmp_path.iterdir())


def functional(inputs, outputs):
    keras.backend.clear_session()
    row = keras.Input((inputs,))
    return compiled(keras.Model(row, layers.Dense(outputs)(row)))


class Subclassed(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.last = layers.Dense(1)

    def call(self, x):
        return self.last(x)


class Hyper(keras_tuner.HyperModel):
    def build(self, hp):
        return tunable(hp)

    def fit(self, hp, model, *arguments, **options):
        return model.fit(*arguments, batch_size=hp.Choice("rows", [64, 8]), **options)


@pytest.mark.parametrize(("build", "steps"), [(functional, 3), (lambda: compiled(Subclassed()), 3), (Hyper(), 1)])
def test_builders_of_every_form(build, steps):
    class Steps(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs):
            logs["steps"] = int(self.model.optimizer.iterations)

    run = task(build=build, callbacks=[Steps()], folds=2, epochs=2).cross_validate()
    assert run.curve.steps.tolist() == [steps, 2 * steps]
    assert not [warning for warning in run.summary["warnings"] if "saved" in warning]


def source(width=4, comment="", helper="relu"):
    scope = {}
    exec(f"WIDTH = {width}\ndef act():\n return {helper!r}\ndef build():{comment}\n return WIDTH, act()", scope)
    return scope["build"]


def test_a_builder_is_known_by_all_that_it_refers_to_and_not_by_its_comments():
    assert digest_of(source()) == digest_of(source(comment="  # wider?\n"))
    assert (
        len({digest_of(each) for each in (source(), source(width=5), source(helper="tanh"), builder(), builder(2))})
        == 5
    )


@pytest.mark.parametrize(
    "body",
    [
        "class Config:\n depth = {}\ndef build(): return Config.depth",
        "class Own:\n def __init__(self): self._depth = {}\nbuild = Own()",
        "class Own:\n @staticmethod\n def depth(): return {}\nbuild = Own()",
        "DEPTHS = range({})\ndef build(): return [depth for depth in DEPTHS]",
    ],
)
def test_a_value_anywhere_in_the_users_code_counts(body):
    def digest(value, extra=""):
        scope = {"__name__": "__main__"}
        exec(body.format(value) + extra, scope)
        return digest_of(scope["build"])

    assert digest(3) == digest(3, "\ndepth = 'unrelated'") != digest(4)


def test_an_adapted_normalization_is_not_scaled_twice():
    def build():
        scaling = layers.Normalization(mean=[1000, 0, 0, 0, 0], variance=[1e4, 1, 1, 1, 1])
        return compiled(keras.Sequential([scaling, layers.Dense(1)]))

    with pytest.raises(kexp.InputError, match="scaled twice"):
        task(build=build).cross_validate()


def test_metrics_that_are_unnamed_or_made_outside_the_builder_belong_to_each_fold():
    shared = [keras.metrics.TruePositives(name="tp"), keras.metrics.FalseNegatives(name="fn")]

    def build():
        return builder(1, "sigmoid", "binary_crossentropy", [keras.metrics.AUC(), *shared])()

    run = task("answer", build=build, monitor="val_auc", folds=4, epochs=60, jobs=2).cross_validate()
    positives = (run.oof.truth == "yes").groupby(run.oof.fold).sum()
    assert (run.history.val_tp + run.history.val_fn == run.history.fold.map(positives)).all()
    assert (run.summary["mode"], run.history.val_auc.isna().any()) == ("max", False)


def test_a_frame_and_a_series_are_a_table():
    frame = table()
    run = kexp.Task(
        (frame[["a", "b"]], frame.amount), build=builder(), folds=2, epochs=2, baselines=False
    ).cross_validate()
    assert run.predict(frame[["b", "a"]]).equals(run.predict(frame[["a", "b"]]))
    assert run.target.names == ("amount",)
