"""Saving, loading, resuming and predicting."""

import json
import runpy
import shutil
import zipfile
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from keras import layers

import kexp
from kexp.scaffold import write_experiment
from kexp.training.trainer import Trainer
from tests.tasks import ROOT, builder, table, task

LABELS = {"low": "=1+1", "mid": "NA", "top": "007"}


@pytest.fixture(scope="module")
def frame():
    return table().assign(grade=lambda t: t.grade.map(LABELS), code=[f"{n:04}" for n in range(120)])


@pytest.fixture(scope="module")
def saved(frame, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "run"
    build = builder(3, "softmax", "sparse_categorical_crossentropy", ["accuracy"])
    return task("grade", frame, build=build, drop="code").cross_validate(folder), folder


def test_a_moved_run_opens_whole_and_repeats_its_test_predictions(saved, frame, tmp_path):
    run, folder = saved
    loaded = kexp.load(shutil.copytree(folder, tmp_path / "elsewhere"))
    assert (
        loaded.summary == run.summary == json.loads((folder / "summary.json").read_text(), parse_constant=pytest.fail)
    )
    for name in ("history", "oof", "test", "importance"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(run, name), check_exact=True)
    predicted = loaded.predict(frame.iloc[run.test.row, ::-1])
    assert list(predicted.index) == list(run.test.row)
    pd.testing.assert_frame_equal(predicted.reset_index(drop=True), run.test.drop(columns=["row", "truth"]), atol=1e-6)
    assert set(predicted.prediction) == set(LABELS.values())
    assert ",=1+1" not in (folder / "test.csv").read_text()


def test_plain_keras_opens_the_model(saved):
    run, folder = saved
    model = keras.saving.load_model(folder / "model" / "model_1.keras")
    np.testing.assert_array_equal(model.get_weights()[0], run.weights[next(iter(run.weights))])
    assert list(next(iter(run.weights.values())).index) == ["a", "b", "shade=blue", "shade=green", "shade=red"]


def test_one_new_row_with_a_gap_an_unseen_level_and_a_wild_value(saved, tmp_path, capsys):
    (tmp_path / "new.csv").write_text("code;B;A;shade\n0007;?;99999;pink\n")
    predicted = saved[0].predict(tmp_path / "new.csv", keep="code")
    assert predicted.code.tolist() == ["0007"]
    assert predicted.filter(like="p_").sum(axis=1).tolist() == pytest.approx([1])
    warnings = capsys.readouterr().err
    assert '"a" lies far outside' in warnings
    assert 'unknown label: column "shade" has "pink"' in warnings
    with pytest.raises(kexp.InputError, match='no column "shade"'):
        saved[0].predict(table()[["a", "b"]])


def test_nothing_is_overwritten(saved, tmp_path):
    with pytest.raises(kexp.InputError, match="never overwritten"):
        task().cross_validate(saved[1])
    (tmp_path / "test.csv").write_text("mine")
    with pytest.raises(kexp.InputError, match="holds other files"):
        saved[0].save(tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("file", ["summary.json", "oof.csv", "model/predictor.json", "model/model_1.keras"])
def test_a_truncated_file_is_named(saved, frame, file, tmp_path):
    damaged = shutil.copytree(saved[1], tmp_path / "run") / file
    damaged.write_bytes(damaged.read_bytes()[:300])
    with pytest.raises(kexp.InputError, match=f"{damaged.name} is missing or damaged"):
        kexp.load(tmp_path / "run").predict(frame)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "summary.json").write_text('{"format": 99}')
    with pytest.raises(kexp.InputError, match="Upgrade kexp"):
        kexp.load(tmp_path)


def test_an_interrupted_run_goes_on_from_its_finished_folds(tmp_path, monkeypatch):
    train, trained = Trainer.train, []

    def until_the_third(self, member, *arguments):
        trained.append(member.name)
        if trained == ["fold 1", "fold 2", "fold 3"]:
            raise KeyboardInterrupt
        return train(self, member, *arguments)

    undisturbed = task().cross_validate()
    monkeypatch.setattr(Trainer, "train", until_the_third)
    with pytest.raises(KeyboardInterrupt):
        task(jobs=1).cross_validate(tmp_path)
    with pytest.raises(kexp.InputError, match="not a finished run"):
        kexp.load(tmp_path)
    with pytest.raises(kexp.InputError, match=r"the builder, epochs \(12 then, 5 now\)"):
        task(build=builder(rate=0.5), epochs=5).cross_validate(tmp_path)
    resumed = task().cross_validate(tmp_path)
    assert trained[3:] == ["fold 3", "the refit"]
    assert resumed.oof.equals(undisturbed.oof)
    assert resumed.test.equals(undisturbed.test)
    assert not (tmp_path / "unfinished").exists()


class Doubled(layers.Layer):
    def call(self, x):
        return 2 * x


def ending_in(layer):
    def build():
        model = keras.Sequential([layers.Dense(1), layer()])
        model.compile("adam", lambda truth, predicted: keras.ops.abs(truth - predicted))
        return model

    return build


def test_a_custom_layer_loads_once_its_class_is_defined(tmp_path):
    run = task(build=ending_in(Doubled), epochs=2, folds=2).cross_validate(tmp_path)
    assert kexp.load(tmp_path).predict(table()).equals(run.predict(table()))

    file = tmp_path / "model" / "model_1.keras"
    with zipfile.ZipFile(file) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content.replace(b'"Doubled"', b'"Tripled"'))
    with pytest.raises(kexp.InputError, match=r"Tripled\. Import the module"):
        kexp.load(tmp_path).predict(table())


def test_a_lambda_trains_with_a_warning_and_is_never_run_on_loading(tmp_path):
    run = task(build=ending_in(lambda: layers.Lambda(lambda x: 2 * x)), epochs=2, folds=2).cross_validate(tmp_path)
    assert "will not load" in run.summary["warnings"][0]
    assert len(run.predict(table())) == 120
    with pytest.raises(kexp.InputError, match="holds Python code"):
        kexp.load(tmp_path).predict(table())


def test_intervals_cover_new_rows():
    run, new = task(frame=table(600)).cross_validate(), table(2000, seed=1)
    predicted = run.predict(new, interval=0.9)
    assert new.amount.between(predicted.lower, predicted.upper).mean() == pytest.approx(0.9, abs=0.04)
    with pytest.raises(kexp.InputError, match='"lower" has the name of an output column'):
        run.predict(new.assign(lower=1), interval=0.9, keep="lower")


def test_a_sweep_and_run_of_format_1_still_open():
    sweep = kexp.load_sweep(ROOT / "tests" / "stored" / "format_1")
    run = sweep.best
    assert sweep.trials.set_index("trial").score.idxmin() == sweep.summary["winner"]
    assert sweep.history(1).epoch.max() == len(run.curve)
    predicted = run.predict(pd.read_csv(ROOT / "tests" / "stored" / "format_1.csv").iloc[run.test.row])
    np.testing.assert_allclose(predicted.p_yes, run.test.p_yes, atol=1e-5)
    assert run.summary["task"] in sweep._repr_html_()


def test_a_new_experiment_keeps_its_reading_settings_and_finds_a_table_at_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "days.csv").write_text("day\tcode\ty\n01/02/2020\t1\t1.5\n03/04/2020\t2\t2.5\n05/04/2020\t1\t4\n")
    reading = {"date_order": "dmy", "separator": "\t", "header": True, "column_kinds": {"code": "category"}}
    written = runpy.run_path(write_experiment(str(tmp_path / "mine.py"), Path("~/days.csv"), "y", **reading))["task"]
    assert written.data.samefile(tmp_path / "days.csv")
    assert {name: getattr(written, name) for name in reading} == reading
