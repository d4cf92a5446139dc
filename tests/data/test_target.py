import json

import numpy as np
import pandas as pd
import pytest

from kexp.data.dataset import load_dataset
from kexp.data.target import Target, describe_target
from kexp.errors import InputError
from kexp.settings import Settings


def sample_of(y):
    return load_dataset((np.zeros(len(y)), y), Settings())


@pytest.mark.parametrize(
    ("y", "kind", "classes", "outputs"),
    [
        (["no", "yes", "no"], "binary", ("no", "yes"), 1),
        ([1.0, 0.0, 1.0], "binary", (0, 1), 1),
        ([True, False], "binary", (False, True), 1),
        ([10, 2, 3] * 4, "multiclass", (2, 3, 10), 3),
        (list(range(30)) * 4, "regression", (), 1),
        ([0.5, 1.5, 2.25] * 4, "regression", (), 1),
        ([[1, 1], [0, 1], [0, 0]], "multilabel", (0, 1), 2),
        (np.eye(3), "multiclass", (0, 1, 2), 3),
        (np.arange(8.0).reshape(4, 2), "regression", (), 2),
    ],
)
def test_the_kind_is_guessed_and_survives_json(y, kind, classes, outputs):
    target = describe_target(sample_of(y), None, None)
    assert (target.kind, repr(target.classes), target.outputs) == (kind, repr(classes), outputs)
    assert repr(Target.from_dict(json.loads(json.dumps(target.to_dict())))) == repr(target)


@pytest.mark.parametrize(
    ("y", "kind", "expected"),
    [
        (["b", "c", "a"], None, np.array([1, 2, 0])),
        (np.eye(3)[[2, 0, 1]], "classification", np.array([2, 0, 1])),
        ([0, 1], "regression", np.array([[0.0], [1.0]])),
        ([["y", "n"], ["n", "y"], ["y", "y"]], None, np.array([[1.0, 0], [0, 1], [1, 1]])),
    ],
)
def test_encoding(y, kind, expected):
    sample = sample_of(y)
    np.testing.assert_array_equal(describe_target(sample, kind).encode(sample.truth), expected, strict=True)


def test_named_columns_with_one_label_a_row_stay_multilabel():
    frame = pd.DataFrame({"x": [0.1, 0.7, 0.2, 0.4], "a": [1, 0, 1, 0], "b": [0, 1, 0, 1]})
    assert describe_target(load_dataset(frame, Settings(target=["a", "b"]))).kind == "multilabel"


@pytest.mark.parametrize(
    ("y", "positive"), [([0, 1], "0"), ([0, 1], 0), (["No", "Yes"], "no"), ([False, True], "false")]
)
def test_the_positive_class_does_not_change_the_codes(y, positive):
    sample = sample_of(y)
    target = describe_target(sample, None, positive)
    assert (target.positive, target.encode(sample.truth).tolist()) == (0, [0, 1])


@pytest.mark.parametrize(
    ("y", "kind", "positive", "message"),
    [
        (["a", "b"], "regression", None, "holds words"),
        (np.linspace(0, 1, 50), "classification", None, "continuous"),
        ([1, 1, 1], None, None, "in every row"),
        ([1, np.inf, 2], None, None, "infinite"),
        (np.arange(5005) % 1001, "classification", None, "1,001 classes"),
        (np.arange(100), "classification", None, "100 classes in 100 rows"),
        ([[0, 1], [1, 2], [2, 0]], "classification", None, "same two"),
        (["a", "b"], None, "c", "classes a, b"),
        (["a", "b", "c"], None, "c", "task is multiclass"),
    ],
)
def test_a_target_that_cannot_work_is_refused(y, kind, positive, message):
    with pytest.raises(InputError, match=message):
        describe_target(sample_of(y), kind, positive)
