import numpy as np
import pandas as pd
import pytest

from kexp.data.dataset import load_dataset
from kexp.errors import InputError
from kexp.settings import Settings


def table(rows=60, **columns):
    rng = np.random.default_rng(0)
    return pd.DataFrame({"x": rng.normal(size=rows), "y": rng.normal(size=rows), **columns})


def load(data, **settings):
    return load_dataset(data, Settings(**{"target": "y", **settings}))


def roles(sample):
    return {entry["name"]: entry["role"] for entry in sample.roles}


def test_every_column_gets_a_role():
    frame = table(
        id=np.arange(60),
        same=1,
        spare=np.arange(60) % 7,
        ward=np.arange(60) % 10,
        day=pd.date_range("2020-01-01", periods=60),
        w=np.arange(60) % 3,
    )
    sample = load(frame, target="Y", drop="spare", group="ward", time="day", weight="w")
    assert roles(sample) == {
        **{"x": "feature", "y": "target", "id": "unused", "same": "unused"},
        **{"spare": "dropped", "ward": "group", "day": "time", "w": "weight"},
    }
    assert list(sample.features) == [column.name for column in sample.columns] == ["x", "day"]
    assert "id (id), same (constant)" in sample.notes[0]
    np.testing.assert_array_equal(sample.weights, frame.w)


def test_rows_without_a_target_are_set_aside_and_the_rest_keep_their_numbers():
    frame = table(6).set_axis(list("uvwxyz"))
    frame.loc[["v", "z"], "y"] = np.nan
    sample = load(lambda: frame)
    assert (sample.rows.tolist(), sample.total_rows) == ([0, 2, 3, 4], 6)
    assert "2 of 6 rows have no target" in sample.notes[-1]
    part = sample.take(np.array([3, 1]))
    assert part.rows.tolist() == [4, 2]
    assert part.features.x.to_dict() == {0: frame.x["y"], 1: frame.x["w"]}


@pytest.mark.parametrize("drop", [(), "patient_id"])
def test_an_id_that_repeats_becomes_the_group(drop):
    sample = load(table(patient_id=np.arange(60) // 3), drop=drop)
    np.testing.assert_array_equal(sample.groups, np.arange(60) // 3)
    assert list(sample.features) == ["x"]
    assert "so it is the group" in sample.notes[-1]


def test_an_allowed_id_or_one_with_few_values_is_a_category():
    sample = load(table(user_id=np.arange(60) // 3, shop_id=np.arange(60) % 3), allow="user_id")
    assert sample.groups is None
    assert [column.kind for column in sample.columns] == ["number", "category", "category"]
    assert "cannot make 5 folds" in sample.notes[-1]


def test_of_nested_ids_the_outer_is_the_group_and_a_crossing_one_is_named():
    rows = np.arange(120)
    sample = load(table(120, order_id=rows // 2, customer_id=rows // 6, item_id=rows % 11))
    assert sample.column_in("group") == "customer_id"
    assert any('--group "item_id"' in note for note in sample.notes)
    assert not any('--group "order_id"' in note for note in sample.notes)


def test_an_id_that_repeats_only_in_copied_rows_is_not_a_group():
    frame = table(id=np.arange(60))
    assert load(pd.concat([frame, frame[:20]])).groups is None


def test_a_forecast_keeps_its_known_groups():
    sample = load(table(store_id=np.arange(60) % 10, week=np.arange(60) // 10), time="week")
    assert sample.groups is None
    assert '--allow "store_id"' in sample.notes[-1]


def test_rows_with_no_group_value_stand_alone():
    sample = load(table(6, ward=["a", None, "b", "a", None, "b"]), group="ward")
    assert sample.groups.tolist() == [0, 2, 1, 0, 3, 1]


def test_time_is_suggested_for_a_series_even_when_shuffled_but_not_for_birthdays():
    frame = table(200, day=pd.date_range("2020-01-01", periods=200))
    shuffled = frame.sample(frac=1, random_state=0)
    walk = frame.assign(y=frame.y.cumsum()).sample(frac=1, random_state=0)
    assert ["--time" in "".join(load(data).notes) for data in (frame, walk, shuffled)] == [True, True, False]


def test_given_test_rows_follow_the_table_and_share_its_labels(tmp_path):
    path = tmp_path / "test.csv"
    path.write_text("Y,x,extra\nYES,1.5,a\n,2,b\nno,3,c\n")
    sample = load(table(10).assign(y=["yes", "no"] * 5), test_data=path)
    assert (sample.given_test.tolist(), sample.rows[10:].tolist()) == ([10, 11], [0, 2])
    assert sample.truth.y[10:].tolist() == ["yes", "no"]
    assert sample.features.x[10:].tolist() == [1.5, 3]


@pytest.mark.parametrize("labels", [[True, False], pd.Categorical([3, 7])])
def test_a_frames_labels_keep_their_type(labels):
    frame = table(10).assign(y=pd.Series(labels).repeat(5).array)
    assert [repr(label) for label in load(frame).truth.y.unique()] == [repr(label) for label in labels]


def test_arrays_keep_their_shape():
    x, y = np.arange(48).reshape(4, 3, 4), np.ones((4, 2))
    sample = load_dataset((x, y), Settings(test_data=(x[:2], y[:2])))
    assert (sample.features.shape, list(sample.truth), sample.columns) == ((6, 3, 4), ["y_1", "y_2"], ())
    assert sample.given_test.tolist() == [4, 5]
    assert sample.sha256 != load_dataset((x + 1, y), Settings()).sha256


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (table(), {"target": ()}, "--target"),
        (table(), {"target": "why"}, 'no column "why"'),
        (table(), {"drop": "y"}, "both the target and dropped"),
        (table(), {"drop": "x"}, "no column left"),
        (table(), {"group": "y"}, "both --target and --group"),
        (table(), {"weight": "x", "time": "x"}, "one role"),
        (table(w=[1.0] * 59 + [-1]), {"weight": "w"}, "data row 60"),
        (table(w=[1.0, np.nan, 2] * 20), {"weight": "w"}, "finite weight"),
        (table(w=0), {"weight": "w"}, "above 0"),
        (table(t=["early", "late"] * 30), {"time": "t"}, "expected a number or a date"),
        (table(t=[1, np.nan, 2] * 20), {"time": "t"}, "a time in every row"),
        (table().assign(y=np.nan), {}, "target"),
        (np.ones((3, 3)), {}, "ndarray"),
        ((np.ones(3), np.ones(3)), {}, "arrays have none"),
        ((np.ones(3), np.ones(4)), {"target": ()}, "same number of rows"),
        (([1, np.nan], [0, 1]), {"target": ()}, "NaN"),
        ((["a", "b"], [0, 1]), {"target": ()}, "numbers in x"),
    ],
)
def test_bad_input_is_named(data, settings, message):
    with pytest.raises(InputError, match=message):
        load(data, **settings)


@pytest.mark.parametrize("y", [3, np.zeros((60, 2, 2))])
def test_a_dataframe_paired_with_no_column_of_targets_is_refused(y):
    with pytest.raises(InputError, match="do not make a table"):
        load_dataset((table(), y), Settings())


def test_classes_that_differ_only_in_case_stay_apart_in_the_test_rows_too():
    frame = table(10).assign(y=["a", "A"] * 5)
    sample = load(frame, test_data=frame[1:3])
    assert sample.truth.y.tolist() == ["a", "A"] * 5 + ["A", "a"]
    assert 'Kept the labels "A" and "a"' in sample.notes[0]


def test_test_rows_have_new_groups_but_not_a_feature_that_is_spelled_otherwise():
    frame, new = table(ward=["a", "b"] * 30), table(ward=["c", "d"] * 30)
    assert load(frame, test_data=new, group="ward").notes == ()
    with pytest.raises(InputError, match="none of its 60 values"):
        load(frame, test_data=new)


@pytest.mark.parametrize("classes", [["oui", "non"] * 30, ["oui"] * 60, ["oui", "non"]])
def test_test_rows_whose_classes_are_all_new_are_refused_even_in_a_declared_column(classes):
    frame, new = table().assign(y=["yes", "no"] * 30), table(len(classes)).assign(y=classes)
    with pytest.raises(InputError, match=r"none of its \d+ values.*Correct them\.$"):
        load(frame, test_data=new, column_kinds={"y": "category"})


@pytest.mark.parametrize(
    "given",
    [{"group": 0}, {"time": 0}, {"weight": {"a"}}, {"target": 3}, {"drop": None}, {"allow": [["a"]]}],
)
def test_a_setting_that_names_no_column_is_refused(given):
    with pytest.raises(InputError, match="expected a column’s name as text"):
        Settings(**given)


@pytest.mark.parametrize("name", ["column_kinds", "hyperparameters"])
def test_pairs_come_in_a_dict(name):
    with pytest.raises(InputError, match="expected a dict"):
        Settings(**{name: ["a=1"]})
