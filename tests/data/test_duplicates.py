import numpy as np
import pandas as pd
import pytest

from kexp.data.dataset import load_dataset
from kexp.data.duplicates import find_duplicates
from kexp.settings import Settings


def towns(rng, rows):
    """Three columns that follow from one another, and two that do not."""
    places = rng.normal(size=(60, 3))[rng.zipf(1.5, rows) % 60]
    return np.column_stack([places, rng.integers(2, size=rows), rng.integers(5, size=rows)])


DISCRETE = {
    "three flags": lambda rng, rows: rng.integers(2, size=(rows, 3)),
    "many flags": lambda rng, rows: rng.integers(2, size=(rows, 14)),
    "rare flags": lambda rng, rows: rng.random((rows, 50)) < 0.02,
    "skewed counts": lambda rng, rows: rng.geometric(0.6, (rows, 5)),
    "two parties": lambda rng, rows: rng.random((rows, 16)) < rng.choice([0.1, 0.9], (rows, 1)),
    "like answers": lambda rng, rows: rng.normal(rng.normal(3, 1, (rows, 1)), 0.4, (rows, 8)).round(),
    "one-hot": lambda rng, rows: np.eye(5)[rng.integers(5, size=(rows, 3))].reshape(rows, -1),
    "often all zero": lambda rng, rows: rng.normal(size=(rows, 6)) * (rng.random((rows, 1)) < 0.7),
    "towns": towns,
}


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("rows", [300, 5000])
@pytest.mark.parametrize("name", DISCRETE)
def test_rows_that_are_equal_by_chance_are_not_copies(name, rows, noise):
    rng = np.random.default_rng(0)
    x = DISCRETE[name](rng, rows)
    score = x @ rng.normal(size=x.shape[1])
    y = score + noise * rng.normal(0, score.std(), rows) > np.median(score)
    assert find_duplicates(load_dataset((x, y), Settings())) is None


@pytest.mark.parametrize("copied", [1, 100, 500, 4000])
@pytest.mark.parametrize("shape", [(4,), (12, 12, 1)])
def test_copied_rows_are_found_exactly(shape, copied):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(500, *shape)).round(2), rng.integers(2, size=500)
    origin = np.concatenate([np.arange(500), rng.integers(500, size=copied)])
    np.testing.assert_array_equal(find_duplicates(load_dataset((x[origin], y[origin]), Settings())), origin)


def test_copies_are_found_in_a_discrete_table_with_gaps_and_new_ids():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(10, size=(400, 4)), columns=list("abcd")).replace(9, np.nan)
    frame = frame.assign(e=rng.choice(["p", "q", None], 400), y=rng.integers(2, size=400))
    doubled = pd.concat([frame, frame[:100]]).assign(id=np.arange(500))
    copies = find_duplicates(load_dataset(doubled, Settings(target="y")))
    np.testing.assert_array_equal(copies[400:], copies[:100])


def test_an_oversampled_class_is_made_of_copies():
    x = np.random.default_rng(0).normal(size=(510, 3))
    origin = np.concatenate([np.arange(500), 500 + np.arange(500) % 10])
    np.testing.assert_array_equal(find_duplicates(load_dataset((x[origin], origin >= 500), Settings())), origin)


@pytest.mark.real_data
def test_every_copy_in_the_hr_table_is_found(real_data):
    path = real_data / "seed" / "HR_comma_sep.csv"
    frame = pd.read_csv(path)
    expected = frame.groupby(list(frame), sort=False).ngroup()
    np.testing.assert_array_equal(find_duplicates(load_dataset(path, Settings(target="left"))), expected)


def test_copies_are_found_in_a_large_table():
    x = np.random.default_rng(0).normal(size=(60_000, 12)).round(2)
    origin = np.concatenate([np.arange(60_000), np.arange(50)])
    np.testing.assert_array_equal(find_duplicates(load_dataset((x[origin], origin % 2), Settings())), origin)
