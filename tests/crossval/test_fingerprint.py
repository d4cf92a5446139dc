from datetime import date
from importlib.metadata import PackageNotFoundError
from unittest.mock import Mock

import keras
import numpy as np
import pandas as pd
import pytest

from kexp.crossval import fingerprint, record
from kexp.crossval.fingerprint import changes, digest_of

ARRAYS = "the arrays that the builder or callbacks read"


@pytest.fixture
def identity(monkeypatch):
    """Of a study whose builder reads this value."""
    monkeypatch.setattr(fingerprint, "settings_used", lambda study: {})
    monkeypatch.setattr(fingerprint, "folds_digest", lambda study: "")
    sample = Mock(features=None, truth=None, weights=None)
    return lambda value: fingerprint.identity(Mock(sample=sample, recipe=Mock(build=lambda: value, callbacks=())))


@pytest.mark.parametrize(
    "make",
    [
        lambda n: pd.Series([n, 8]),
        lambda n: {"sizes": pd.Series([1], index=[f"layer {n}"])},
        lambda n: pd.Series([date(2020, 1, n)]),
        lambda n: pd.DataFrame({"widths": [[n, 8]]}),
        lambda n: pd.Index([n]),
        lambda n: pd.Categorical([str(n)]),
        lambda n: np.array([["relu", n]], dtype=object),
        lambda n: np.array([n], dtype="datetime64[D]"),
    ],
)
def test_the_cells_of_any_array_count(identity, make):
    assert not changes(identity(make(1)), identity(make(1)))
    assert changes(identity(make(1)), identity(make(2)))


def test_work_stored_before_cells_counted_still_resumes(identity):
    first, second = identity(pd.Series([1])), identity(pd.Series([2]))
    assert changes(first, second) == [ARRAYS]
    del first[ARRAYS]
    assert not changes(first, second)


def test_a_builder_may_name_a_variable_that_is_not_set_yet():
    def build():
        return later

    unset = digest_of(build)
    later = 3
    assert digest_of(build) != unset


def test_a_package_installed_under_another_name_has_its_version(monkeypatch):
    monkeypatch.setattr(record, "version", Mock(side_effect=PackageNotFoundError))
    assert record._version("keras") == keras.__version__
