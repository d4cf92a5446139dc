from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_predict, train_test_split

from kexp.errors import InputError
from kexp.results.intervals import half_widths
from tests.report.records import BINARY, TWO_TARGETS, make_record


def missing_by(misses, repeats=1):
    oof = pd.DataFrame({"row": range(len(misses)), "truth": misses, "prediction": 0.0})
    return replace(make_record(), oof=pd.concat([oof] * repeats))


@pytest.mark.parametrize("repeats", [1, 3])
@pytest.mark.parametrize(("rows", "level", "rank"), [(19, 0.9, 18), (20, 0.9, 19), (9, 0.9, 9), (99, 0.07, 7)])
def test_the_width_is_the_finite_sample_quantile(rows, level, rank, repeats):
    misses = np.arange(rows, 0, -1) * (-1.0) ** np.arange(rows)
    assert half_widths(missing_by(misses, repeats), level) == [rank]


def test_twelve_rows_already_give_the_promised_coverage():
    draws = np.random.default_rng(0).standard_t(3, size=(300, 112))
    covered = [np.abs(draw[12:]) <= half_widths(missing_by(draw[:12]), 0.8) for draw in draws]
    assert np.mean(covered) == pytest.approx(11 / 13, abs=0.02)


def test_each_target_has_its_own_width():
    height, price = half_widths(make_record(TWO_TARGETS), 0.9)
    assert (height, price) == pytest.approx((1.645, 1645), rel=0.15)


def test_repeats_do_not_make_up_for_too_few_rows():
    with pytest.raises(InputError, match="at least 9 validated rows, but this run has 8"):
        half_widths(missing_by(np.ones(8), repeats=10), 0.9)


@pytest.mark.parametrize("level", [0, 1, 90, -0.1, float("nan")])
def test_a_level_that_is_no_share_is_refused(level):
    with pytest.raises(InputError, match="between 0 and 1"):
        half_widths(make_record(), level)


def test_a_classifier_is_refused():
    with pytest.raises(InputError, match="needs a regression"):
        half_widths(make_record(BINARY), 0.9)


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("file", "target", "separator"),
    [
        ("california_housing.csv", "median_house_value", ","),
        ("winequality-white.csv", "quality", ";"),
        ("diamonds.csv", "price", ","),
    ],
)
def test_coverage_of_held_out_rows_in_real_tables(real_data, file, target, separator):
    table = pd.read_csv(real_data / "tables" / file, sep=separator).select_dtypes("number").dropna()
    y = table.pop(target).to_numpy()
    covered = np.mean([coverage(table.to_numpy(), y, seed) for seed in range(10)])
    print(f"{file}: {covered:.1%}")
    assert covered == pytest.approx(0.9, abs=0.01)


def coverage(x, y, seed):
    x, new_x, y, new_y = train_test_split(x, y, random_state=seed)
    record = missing_by(y - cross_val_predict(Ridge(), x, y, cv=KFold(5)))
    return np.mean(np.abs(new_y - Ridge().fit(x, y).predict(new_x)) <= half_widths(record, 0.9))
