"""What a cross-validation reports, checked against its own tables and independent calculations."""

import json

import keras
import numpy as np
import pandas as pd
import pytest
from keras import callbacks, layers
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler

import kexp
from kexp.crossval import folds as folding
from kexp.results.diagnostics import confusion
from tests.tasks import builder, table, task


@pytest.fixture(scope="module")
def run():
    return task(repeats=2, baselines=True).cross_validate()


def test_every_training_row_is_validated_once_a_repeat(run):
    training = sorted(set(range(120)) - set(run.test.row))
    assert [list(rows) for _, rows in run.oof.groupby("repeat").row] == [training, training]
    assert run.summary["rows"] == {"total": 120, "train": 96, "test": 24}
    np.testing.assert_array_equal(run.oof.truth, table().amount[run.oof.row])


def test_each_fold_is_scored_at_the_epoch_that_the_others_chose(run):
    curves = run.history.pivot(index="epoch", columns=["repeat", "fold"], values="val_mae")
    errors = []
    for (repeat, fold), rows in run.oof.groupby(["repeat", "fold"]):
        epoch = curves[repeat].drop(columns=fold).mean(axis=1).idxmin()
        errors.append(mean_absolute_error(rows.truth, rows.prediction))
        assert errors[-1] == pytest.approx(curves[repeat, fold][epoch], rel=1e-5)
    assert run.summary["cv"]["mae"] == pytest.approx({"mean": np.mean(errors), "std": np.std(errors, ddof=1)})
    assert run.best_epoch == curves.mean(axis=1).idxmin()
    assert run.folds.best_epoch.tolist() == curves.idxmin().tolist()
    assert run.folds.final.tolist() == curves.iloc[-1].tolist()


def test_the_network_learns_from_columns_far_from_unit_scale(run):
    assert run.summary["test"]["mae"] < 0.5 * run.summary["baselines"]["constant"]["mae"]
    assert run.importance.groupby("column").increase.mean().idxmax() == "a"


def test_the_trees_are_scikit_learns_on_the_same_folds(run):
    x, y, errors = pd.get_dummies(table()[["a", "b", "shade"]]).astype(float), table().amount, []
    for (repeat, _), rows in run.oof.groupby(["repeat", "fold"]):
        train = sorted(set(run.oof.row[run.oof.repeat == repeat]) - set(rows.row))
        trees = HistGradientBoostingRegressor().fit(x.iloc[train], y[train])
        errors.append(mean_absolute_error(rows.truth, trees.predict(x.iloc[rows.row])))
    assert run.summary["baselines"]["boosted_trees"]["mae"] == pytest.approx(np.mean(errors), rel=1e-3)


def test_a_large_tables_baselines_score_alike(run, monkeypatch):
    monkeypatch.setattr("kexp.crossval.baselines.MOST_CELLS_SIDE_BY_SIDE", 0)
    found = task(repeats=2, epochs=1, baselines=True).cross_validate().summary["baselines"]
    for name, scores in run.summary["baselines"].items():
        assert found[name] == pytest.approx(scores)


def test_jobs_change_nothing_and_the_seed_never_moves_the_rows(run):
    alone, reseeded = task(repeats=2, jobs=1).cross_validate(), task(repeats=2, seed=1).cross_validate()
    for name in ("history", "oof", "test"):
        pd.testing.assert_frame_equal(getattr(alone, name), getattr(run, name), check_exact=True)
    assert reseeded.oof[["row", "fold"]].equals(run.oof[["row", "fold"]])
    assert not reseeded.history.equals(run.history)


def test_an_epoch_whose_weights_were_not_kept_is_reached_again(run, monkeypatch):
    monkeypatch.setattr(folding, "WEIGHTS_BUDGET", 6)
    assert (run.folds.scored_epoch != run.folds.best_epoch).any()
    pd.testing.assert_frame_equal(task(repeats=2).cross_validate().oof, run.oof, check_exact=True)


def test_the_test_rows_have_no_say_in_training(run):
    frame = table()
    frame.loc[run.test.row, ["a", "amount"]] *= 50
    assert task(frame=frame, repeats=2).cross_validate().history.equals(run.history)


def test_an_ensemble_averages_fold_models_each_behind_its_own_scaling():
    run, frame, each = task(final="ensemble").cross_validate(), table(), []
    for fold, model in enumerate(run.models, start=1):
        scaler = StandardScaler().fit(frame.loc[run.oof.row[run.oof.fold != fold], ["a", "b"]])
        x = np.hstack([scaler.transform(frame[["a", "b"]]), pd.get_dummies(frame.shade)])
        each.append(np.ravel(model(x)))
    np.testing.assert_allclose(run.test.prediction, np.mean(each, axis=0)[run.test.row], atol=1e-5)


def test_pure_noise_scores_at_chance_although_each_folds_own_best_does_not():
    build, honest, flattered = builder(1, "sigmoid", "binary_crossentropy", ["accuracy"], hidden=16), [], []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        noise = (rng.normal(size=(80, 6)), rng.permutation(80) % 2)
        settings = {"epochs": 40, "test_size": 0, "monitor": "val_accuracy", "baselines": False, "final": "ensemble"}
        run = kexp.Task(noise, build=build, **settings).cross_validate()
        honest.append(run.summary["cv"]["accuracy"]["mean"])
        flattered.append(run.folds.best.mean())
    assert np.mean(honest) == pytest.approx(0.5, abs=0.045)
    assert np.mean(flattered) > np.mean(honest) + 0.07


def test_early_stopping_plateaus_and_checkpoints_together(tmp_path):
    class Rates(callbacks.Callback):
        def on_epoch_end(self, epoch, logs):
            if self.params["steps"] == 6:
                refit_rates.append(float(self.model.optimizer.learning_rate))

    refit_rates = []
    watchers = [
        callbacks.ReduceLROnPlateau(patience=1, factor=0.7),
        callbacks.EarlyStopping(patience=4, restore_best_weights=True),
        callbacks.ModelCheckpoint(str(tmp_path / "best.keras"), save_best_only=True),
        Rates(),
    ]
    run = task(build=builder(rate=0.2), callbacks=watchers, epochs=80).cross_validate()
    assert run.summary["engine"] == "compiled"
    assert run.folds.epochs.nunique() > 1
    for fold, history in run.history.groupby("fold"):
        assert history.epoch.max() == history.epoch[history.val_loss.idxmin()] + 4
        assert history.learning_rate.iloc[0] == pytest.approx(0.2)
        assert keras.saving.load_model(tmp_path / f"fold_{fold}" / "best.keras").built
    by_fold = run.history.pivot(index="epoch", columns="fold").ffill()
    np.testing.assert_allclose(run.curve.val_mae, by_fold.val_mae.mean(axis=1))
    np.testing.assert_allclose(refit_rates, by_fold.learning_rate.median(axis=1)[: run.best_epoch], rtol=1e-6)
    assert refit_rates[-1] < 0.2


def test_balanced_class_weights_shift_neither_scores_nor_probabilities():
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    frame = pd.DataFrame({"x": x, "ill": rng.uniform(size=3000) < 1 / (1 + np.exp(3 - x))})
    settings = {"class_weight": "balanced", "threshold": "f1", "batch_size": 256, "epochs": 20}
    run = task(
        "ill", frame, build=builder(1, "sigmoid", "binary_crossentropy", [], rate=0.01), **settings
    ).cross_validate()
    assert run.oof.p_True.mean() == pytest.approx(frame.ill.mean(), abs=0.02)
    assert np.mean(run.models[0](x[:, None])) > 0.3
    assert run.summary["threshold"] < 0.3
    assert confusion(run).to_numpy().tolist() == pd.crosstab(run.oof.truth, run.oof.prediction).to_numpy().tolist()
    predicted = run.predict(frame)
    assert predicted.prediction.equals(predicted.p_True >= run.summary["threshold"])


def test_rows_of_no_weight_teach_nothing():
    frame = table().assign(trust=np.arange(120) % 2 * 1.0)
    frame.loc[frame.trust == 0, "amount"] = 100
    run = task(frame=frame, weight="trust", epochs=30).cross_validate()
    assert run.summary["test"]["mae"] < 0.6
    assert "trust" not in set(run.importance.column)


def test_the_built_in_model_ignores_rows_of_no_weight_and_the_weights_scale():
    frame = table(200).assign(trust=np.arange(200) % 2)
    frame.loc[frame.trust == 0, "amount"] += 1000
    settings = {"build": None, "weight": "trust", "folds": 2, "test_size": 0}
    small, large = (
        task(frame=frame.assign(trust=frame.trust * unit), **settings).cross_validate() for unit in (1, 1024)
    )
    assert small.summary["cv"]["rmse"]["mean"] < 0.7
    assert small.history.equals(large.history)


def test_running_out_of_memory_is_no_input_error():
    def build():
        np.empty(2**60, "int8")

    with pytest.raises(kexp.TrainingError, match="out of memory"):
        task(build=build).cross_validate()


def test_several_targets_and_several_labels():
    frame = table().assign(
        other=lambda t: np.sin(t.a / 100), warm=lambda t: np.where(t.b + t.amount / 50 > 0, "yes", "no")
    )
    run = task(["amount", "other"], frame.drop(columns="warm"), build=builder(2), allow="a", folds=2).cross_validate()
    assert list(run.test) == ["row", "truth_amount", "truth_other", "prediction_amount", "prediction_other"]
    assert run.summary["cv"]["r2"]["mean"] > 0.6
    build = builder(2, "sigmoid", "binary_crossentropy", [])
    run = task(["answer", "warm"], frame.drop(columns="other"), build=build, folds=2, baselines=True).cross_validate()
    assert (run.test.truth_answer == frame.answer[run.test.row].to_numpy()).all()
    assert (run.test.prediction_warm == run.test.truth_warm).mean() > 0.75


def test_a_splitter_and_time_order():
    assert task(splitter=KFold(2), test_size=0).cross_validate().oof.fold.tolist() == [1] * 60 + [2] * 60
    frame = table().assign(day=pd.date_range("2020-01-01", periods=120)[::-1])
    run = task(frame=frame, time="day", final="ensemble").cross_validate()
    assert (run.test.row.tolist(), run.summary["final"]) == (list(range(24)), "refit")


def test_a_time_limit_cuts_the_epochs():
    run = task(epochs=10**7, time_limit=4).cross_validate()
    assert run.summary["settings"]["epochs"] < 10**6
    assert "time limit" in " ".join(run.summary["notes"])


def test_divergence_fails_the_run_and_names_the_epoch(tmp_path):
    def build():
        model = keras.Sequential([layers.Dense(8, activation="relu"), layers.Dense(8), layers.Dense(1)])
        model.compile(keras.optimizers.SGD(1e4), "mse")
        return model

    with pytest.raises(kexp.TrainingError, match=r"fold \d diverged at epoch 1"):
        task(build=build).cross_validate(tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_stalled_fold_is_flagged_and_stays_in_the_average(tmp_path):
    def build():
        dead = layers.Dense(3, activation="relu", bias_initializer=keras.initializers.Constant(-99))
        model = keras.Sequential([dead, layers.Dense(1, activation="sigmoid")])
        model.compile("adam", "binary_crossentropy")
        return model

    task("answer", build=build).cross_validate(tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert all("ReLUs of layer 1 have died" in fold["stalled"] for fold in summary["folds"])
    assert summary["cv"]["log_loss"]["mean"] == pytest.approx(np.log(2), abs=0.01)
    assert "constant baseline" in summary["warnings"][0]
