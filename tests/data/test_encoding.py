import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

from kexp.data.dataset import load_dataset
from kexp.data.encoding import Encoder, plan_layout
from kexp.errors import InputError
from kexp.io.reading import read_like
from kexp.settings import Settings


def fitted(frame, rows=None, scale="standard", **settings):
    sample = load_dataset(frame.assign(y=np.arange(len(frame)) % 2), Settings(target="y", **settings))
    rows = np.arange(len(frame)) if rows is None else rows
    return plan_layout(sample, rows, scale).fit(sample.features, rows), sample.features


def mixed(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "town": rng.choice(["York", "Bath", "Ely"], rows),
            "size": np.where(rng.random(rows) < 0.1, np.nan, rng.lognormal(size=rows)),
            "offset": 1e9 + rng.normal(size=rows),
            "flat": (np.arange(rows) == rows - 1) + 0.1,
        }
    )


@pytest.mark.parametrize("rows", [300, 100_000])
@pytest.mark.parametrize(
    ("scale", "scaler"), [("standard", StandardScaler()), ("minmax", MinMaxScaler()), ("none", None)]
)
def test_inputs_equal_scikit_learns_when_fitted_on_some_rows(scale, scaler, rows):
    frame, train = mixed(rows), np.arange(0, rows, 2)
    encoder, features = fitted(frame, train, scale)
    reference = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), scaler), ["size", "offset", "flat"]),
        (MissingIndicator(), ["size"]),
        (OneHotEncoder(sparse_output=False), ["town"]),
    ).fit(frame.iloc[train])
    inputs = encoder.transform(features)
    assert (inputs.dtype, inputs.flags.c_contiguous) == (np.float32, True)
    np.testing.assert_allclose(inputs, reference.transform(frame), rtol=1e-5, atol=1e-4)
    assert encoder.layout.names[3:] == ("size (missing)", "town=Bath", "town=Ely", "town=York")
    assert {name: span.tolist() for name, span in encoder.spans.items()} == {
        **{"size": [0, 3], "offset": [1], "flat": [2], "town": [4, 5, 6]}
    }


@pytest.mark.parametrize("rows", [2, 3, 4, 51, 1000])
def test_a_gap_is_filled_with_the_median_of_an_odd_or_even_count(rows):
    rng = np.random.default_rng(rows)
    frame = pd.DataFrame({"fine": rng.normal(size=rows), "tied": np.arange(rows) % 3 + 0.5})
    encoder, features = fitted(frame)
    assert {name: scaling.fill for name, scaling in encoder.scalings.items()} == frame.median().to_dict()
    assert features.equals(frame)


def test_a_tiny_table_keeps_its_levels_and_an_unseen_one_is_all_zeros():
    encoder, _ = fitted(pd.DataFrame({"town": ["York", "York", "Bath", "Ely"]}))
    inputs = encoder.transform(pd.DataFrame({"town": ["ELY", "Hull", None]}))
    assert inputs.tolist() == [[0, 1, 0], [0, 0, 0], [0, 0, 0]]


def test_rare_and_unseen_levels_share_a_pool_and_gaps_have_a_flag():
    encoder, _ = fitted(pd.DataFrame({"town": ["York", "Bath"] * 300 + ["Ely", "Rye", None]}))
    assert encoder.layout.names == ("town (missing)", "town=Bath", "town=York", "town (other)")
    inputs = encoder.transform(pd.DataFrame({"town": ["Ely", "Hull", None]}))
    assert inputs.tolist() == [[0, 0, 0, 1], [0, 0, 0, 1], [1, 0, 0, 0]]


def test_the_width_is_capped():
    encoder, _ = fitted(pd.DataFrame({"code": [f"c{row % 5000}" for row in range(30_000)]}))
    assert encoder.layout.shape == (100,)


def test_rows_outside_the_plan_add_no_input():
    frame = pd.DataFrame({"x": [1.5, 2, 4, np.nan], "town": ["York", "Ely", "York", "Hull"]})
    encoder, features = fitted(frame, np.arange(3), "none")
    assert encoder.transform(features)[3].tolist() == [2, 0, 0]


@pytest.mark.parametrize(
    ("step", "count", "cycles"),
    [("h", 100, ("day",)), ("D", 800, ("year", "week")), ("MS", 40, ("year",)), ("YS", 20, ())],
)
def test_dates_get_the_cycles_they_can_show(step, count, cycles):
    encoder, _ = fitted(pd.DataFrame({"when": pd.date_range("2001-01-01", periods=count, freq=step)}))
    assert encoder.layout.dates == {"when": cycles}


def test_a_date_is_a_trend_and_a_place_in_the_week():
    days = pd.Series(pd.date_range("2024-01-01", periods=22)).mask(np.arange(22) == 21)
    encoder, features = fitted(pd.DataFrame({"when": days}), scale="minmax")
    inputs = encoder.transform(features)
    np.testing.assert_allclose(inputs[:21, 0], np.arange(21) / 20, atol=1e-6)
    np.testing.assert_allclose(inputs[:14, 1:3], inputs[7:21, 1:3], atol=1e-6)
    assert len(np.unique(inputs[:7, 1:3], axis=0)) == 7
    np.testing.assert_allclose(inputs[21], [0.5, 0, 0, 1], atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_an_encoder_survives_strict_json(seed):
    frame = mixed(seed=seed).assign(
        when=pd.date_range("2020-01-01", periods=300), area=["n", "s"] * 150, late=[np.nan] * 298 + [1.5, 2]
    )
    encoder, features = fitted(frame, np.arange(200))
    stored = json.dumps(encoder.to_dict(), allow_nan=False, sort_keys=True)
    loaded = Encoder.from_dict(json.loads(stored))
    assert loaded == encoder
    np.testing.assert_array_equal(loaded.transform(features), encoder.transform(features))


def test_rows_far_outside_the_training_range_are_counted():
    encoder, _ = fitted(pd.DataFrame({"a": [0.0, 10, 5.5], "b": [1.5, 2, 3]}))
    assert encoder.far_outside(pd.DataFrame({"a": [12, 25, -11, np.nan], "b": 2.0})) == {"a": 2}


def test_arrays_pass_through():
    x = np.random.default_rng(0).random((6, 2, 3))
    sample, rows = load_dataset((x, np.arange(6)), Settings()), np.arange(6)
    encoder = plan_layout(sample, rows, "standard").fit(sample.features, rows)
    encoder = Encoder.from_dict(json.loads(json.dumps(encoder.to_dict())))
    np.testing.assert_array_equal(encoder.transform(x), x.astype(np.float32), strict=True)
    assert encoder.far_outside(np.concatenate([x, x[:2] + 255])) == {"x": 2}
    with pytest.raises(InputError, match=r"expected \(2, 3\)"):
        encoder.transform(x[:, 0])
    with pytest.raises(InputError, match="NaN"):
        encoder.transform(x * np.nan)


def test_predicting_does_not_wait_for_scikit_learn():
    code = "import sys, kexp.data.encoding, kexp.data.target; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("cells", "kinds", "levels"),
    [
        (["AA", "Aa", "aa"], {}, ("AA", "Aa", "aa")),
        (["AA", "Aa", None], {}, ("AA", "Aa")),
        (["Yes", "yes", "YES "], {}, ("Yes",)),
        (["Y", "Y", "y", None], {}, ("Y",)),
        (["Y", "Y", "y", ""], {}, ("Y",)),
        (["M", "m", "F", "f"], {}, ("F", "M")),
        (["AA", "Aa", "B"], {"g": "category"}, ("AA", "Aa", "B")),
        (pd.Categorical(["AA", "Aa", "B"]), {}, ("AA", "Aa", "B")),
        (["true", "TRUE", "false"], {"g": "category"}, ("False", "True")),
    ],
)
def test_case_counts_where_it_is_declared_or_is_all_that_tells_codes_apart(cells, kinds, levels):
    encoder, _ = fitted(pd.DataFrame({"g": pd.Series(cells).repeat(3)}), column_kinds=kinds)
    assert encoder.layout.levels == {"g": levels}


def test_a_label_never_takes_the_input_of_one_that_it_was_kept_apart_from():
    frame = pd.DataFrame({"g": ["AA", "Aa", "AA", "aa"], "y": [0, 1, 0, 1]})
    sample, rows = load_dataset(frame, Settings(target="y")), np.arange(3)
    encoder = Encoder.from_dict(plan_layout(sample, rows, "none").fit(sample.features, rows).to_dict())
    [(new, _)] = read_like(pd.DataFrame({"g": ["Aa ", "AA", "aa", "aA"]}), sample.columns)
    assert encoder.transform(new).tolist() == [[0, 1], [1, 0], [0, 0], [0, 0]]
