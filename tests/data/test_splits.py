import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection

from kexp.data.dataset import load_dataset
from kexp.data.splits import split_rows
from kexp.data.target import describe_target
from kexp.errors import InputError
from kexp.settings import Settings


def table(rows=200, seed=0, **columns):
    rng = np.random.default_rng(seed)
    measured = {name: rng.normal(size=rows) for name in ("a", "b", "y")}
    return pd.DataFrame(measured | columns)


def split(frame, splitter=None, **settings):
    settings = Settings(target="y", **settings)
    sample = load_dataset(frame, settings)
    return split_rows(sample, describe_target(sample), settings, splitter)


def sides(result):
    return [(result.train, result.test), *((fold.train, fold.validation) for fold in result.folds)]


def validated(result, repeat=1):
    return [fold.validation.tolist() for fold in result.folds if fold.repeat == repeat]


def assert_whole(result, rows):
    """Every row is tested or trained on, and every training row is validated once a repeat."""
    assert sorted([*result.train, *result.test]) == list(range(rows))
    for repeat in {fold.repeat for fold in result.folds}:
        assert sorted(np.concatenate(validated(result, repeat))) == result.train.tolist()
    for fold in result.folds:
        assert len(fold.validation)
        np.testing.assert_array_equal(fold.train, np.setdiff1d(result.train, fold.validation))


def assert_together(result, keys):
    keys = np.asarray(keys)
    for trained, scored in sides(result):
        assert not set(keys[trained]) & set(keys[scored])


@pytest.mark.parametrize("seed", range(25))
def test_shuffled_folds_are_whole_even_and_stratified(seed):
    rng = np.random.default_rng(seed)
    rows, folds, share = int(rng.integers(60, 400)), int(rng.integers(2, 8)), rng.uniform(0.05, 0.4)
    y = rng.choice(list("pqrs"), rows, p=[0.5, 0.25, 0.2, 0.05])
    result = split(table(rows, y=y), folds=folds, test_size=share, repeats=2, split_seed=seed)
    assert_whole(result, rows)
    assert len(result.test) == len(model_selection.train_test_split(y, test_size=share)[1])
    assert np.ptp([len(fold.validation) for fold in result.folds]) <= 1
    for label in "pqrs":
        assert np.ptp([(y[fold.validation] == label).sum() for fold in result.folds]) <= 1
        assert abs((y[result.test] == label).sum() - share * (y == label).sum()) < 3
    assert validated(result, 1) != validated(result, 2)


def test_only_the_split_seed_moves_rows():
    frame = table()
    assert validated(split(frame)) == validated(split(frame, seed=7)) != validated(split(frame, split_seed=1))
    np.testing.assert_array_equal(split(frame).test, split(frame, folds=3, repeats=2).test)
    assert len(split(frame, test_size=0).test) == 0


@pytest.mark.parametrize("seed", range(20))
def test_any_groups_stay_whole(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(6, 30))
    ward = np.repeat(np.arange(count), rng.zipf(1.6, count).clip(2, 100))
    result = split(table(len(ward), ward=ward), group="ward", test_size=rng.uniform(0.02, 0.6), repeats=2)
    assert len(result.test)
    assert_whole(result, len(ward))
    assert_together(result, ward)


@pytest.mark.parametrize("pure", [True, False])
@pytest.mark.parametrize("count", [150, 4000])
def test_grouped_folds_are_even_and_stratified(count, pure):
    rng = np.random.default_rng(0)
    ward = rng.permutation(np.repeat(np.arange(count), rng.integers(1, 12, count)))
    y = (rng.random(count) < 0.15)[ward] if pure else rng.random(len(ward)) < 0.15
    result = split(table(len(ward), ward=ward, y=y), group="ward")
    assert_together(result, ward)
    for trained, scored in sides(result):
        assert y[scored].mean() == pytest.approx(y.mean(), abs=0.02)
        assert len(scored) / len(trained) == pytest.approx(0.25, abs=0.015)


def test_copies_stay_together_and_the_test_keeps_its_size():
    origin = np.concatenate([np.arange(400), np.arange(100), np.arange(30)])
    result = split(table(400, y=np.arange(400) % 2).iloc[origin])
    assert_whole(result, 530)
    assert_together(result, origin)
    assert len(result.test) == 106
    assert "130 of 530 rows are copies" in result.notes[0]


def test_a_table_with_few_distinct_rows_has_every_row_in_every_fold():
    flags = np.random.default_rng(0).integers(2, size=(1000, 3))
    result = split(pd.DataFrame(flags, columns=list("abc")).assign(y=flags.sum(axis=1) % 2))
    assert {(len(f.validation), len(np.unique(flags[f.validation], axis=0))) for f in result.folds} == {(160, 8)}


@pytest.mark.parametrize("wards", [8, 200])
def test_copies_in_other_groups_do_not_cross_either(wards):
    origin = np.concatenate([np.arange(600), np.arange(40)])
    ward = np.random.default_rng(0).integers(wards, size=640)
    result = split(table(600).iloc[origin].assign(ward=ward), group="ward")
    assert_together(result, origin)
    assert_together(result, ward)


def test_a_class_with_fewer_rows_than_folds_is_trained_on_and_spread():
    y = np.array(["a", "b"] * 50 + ["rare"] * 4)
    result = split(table(104, y=y), test_size=0.3)
    assert "rare" not in y[result.test]
    assert sorted((y[fold.validation] == "rare").sum() for fold in result.folds) == [0, 1, 1, 1, 1]
    assert "rare (4)" in result.notes[0]


def test_each_of_several_labels_is_spread():
    rng = np.random.default_rng(0)
    y = rng.random((500, 3)) < [0.5, 0.2, 0.03]
    sample = load_dataset((rng.normal(size=(500, 2)), y), Settings())
    result = split_rows(sample, describe_target(sample), Settings())
    assert np.ptp([y[fold.validation, 2].sum() for fold in result.folds]) <= 1


def test_time_folds_are_those_of_time_series_split():
    result = split(table(103, t=np.arange(103)[::-1] / 2), time="t")
    assert result.test.tolist() == list(range(21))
    oldest_first = result.train[::-1]
    for fold, (past, block) in zip(result.folds, model_selection.TimeSeriesSplit().split(oldest_first), strict=True):
        assert (set(fold.train), set(fold.validation)) == (set(oldest_first[past]), set(oldest_first[block]))


@pytest.mark.parametrize("seed", range(15))
def test_scored_rows_are_always_later_and_no_timestamp_is_split(seed):
    rng = np.random.default_rng(seed)
    day = rng.permutation(np.repeat(np.arange(20), rng.zipf(1.7, 20).clip(1, 40)))
    result = split(table(len(day), t=pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D")), time="t")
    for trained, scored in sides(result):
        assert day[trained].max() < day[scored].min()
        assert len(trained) + len(scored) == (day <= day[scored].max()).sum()


def test_with_time_and_group_only_new_groups_are_scored():
    ward = np.arange(300) // 5 + np.arange(300) % 3
    result = split(table(300, t=np.arange(300) / 2, ward=ward), time="t", group="ward")
    assert_together(result, ward)
    assert all(trained.max() < scored.min() for trained, scored in sides(result))
    assert "set aside" in result.notes[-1]


def test_a_splitter_is_applied_to_the_training_rows_and_cut_into_repeats():
    splitter = model_selection.RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0)
    y = np.arange(200) % 2
    result = split(table(y=y), splitter)
    expected = [result.train[block].tolist() for _, block in splitter.split(result.train, y[result.train])]
    assert [validated(result, 1), validated(result, 2)] == [expected[:3], expected[3:]]
    assert [fold.number for fold in result.folds] == [1, 2, 3, 1, 2, 3]


def test_a_splitter_gets_the_groups():
    ward = np.arange(200) % 7
    result = split(table(ward=ward), model_selection.LeaveOneGroupOut(), group="ward", test_size=0)
    assert [set(ward[fold.validation]) for fold in result.folds] == [{number} for number in range(7)]


def test_a_splitter_that_parts_copies_is_reported():
    assert "flatters" in split(pd.concat([table()] * 2), model_selection.KFold()).notes[-1]


def test_training_rows_that_copy_given_test_rows_are_set_aside():
    result = split(table(), test_data=pd.concat([table()[:10], table(30, seed=1)]))
    assert (result.train.tolist(), result.test.tolist()) == (list(range(10, 200)), list(range(200, 240)))
    assert "10 rows are set aside" in result.notes[-1]


class Overlapping:
    def split(self, x, y, groups):
        yield np.arange(10), np.arange(5, 15)


WARDS = table(ward=np.arange(200) % 10, t=np.arange(200) // 10)


@pytest.mark.parametrize(
    ("frame", "settings", "message"),
    [
        (table(5), {}, "only 4 rows"),
        (WARDS, {"group": "ward", "folds": 10}, "only 9 groups"),
        (table(y=[1] + [0] * 199), {}, "class 0 alone"),
        (WARDS, {"time": "t", "folds": 16}, "16 different value"),
        (WARDS, {"time": "t", "repeats": 2}, "--repeats"),
        (WARDS, {"time": "t", "group": "ward"}, "none is left to score"),
        (WARDS, {"time": "t", "splitter": model_selection.KFold()}, "against --time"),
        (WARDS, {"group": "ward", "splitter": model_selection.KFold()}, "against --group"),
        (WARDS, {"splitter": Overlapping()}, "overlap"),
        (WARDS, {"splitter": model_selection.GroupKFold()}, "could not split"),
        (WARDS, {"splitter": 5}, "could not split"),
        (WARDS, {"test_data": WARDS}, "every training row is a copy"),
        (WARDS, {"test_data": table(3, 1, ward=[9, 10, 11], t=30), "group": "ward"}, "1 of the 3 test rows"),
        (WARDS, {"test_data": table(3, 1, ward=1, t=[18, 19, 20]), "time": "t"}, "2 of the 3 test rows"),
    ],
)
def test_a_split_that_cannot_work_is_refused(frame, settings, message):
    with pytest.raises(InputError, match=message):
        split(frame, **settings)


def test_a_fold_whose_rows_all_weigh_nothing_is_refused():
    with pytest.raises(InputError, match="0 in every row of a fold"):
        split(table(w=np.arange(200) < 3).astype(float), weight="w")
    assert len(split(table(w=np.arange(200) % 2), weight="w").folds) == 5
