import numpy as np
import pytest
from sklearn.utils.class_weight import compute_class_weight

from kexp.data.target import Target
from kexp.data.weights import check_class_settings, class_weights
from kexp.errors import InputError
from kexp.settings import Settings

TARGET = Target(("y",), "binary", ("no", "yes"))


def test_balanced_weights_equal_scikit_learns():
    y = np.array([0, 0, 0, 1])
    expected = compute_class_weight("balanced", classes=np.arange(2), y=y)
    assert class_weights("balanced", TARGET, y) == pytest.approx(expected)


@pytest.mark.parametrize(
    "given",
    [{"threshold": None}, {"threshold": [0.3]}, {"class_weight": {"yes": "3"}}, {"class_weight": np.array([1, 3])}],
)
def test_a_setting_of_the_wrong_type_gets_a_message(given):
    with pytest.raises(InputError, match="expected"):
        check_class_settings(Settings(**given), TARGET)


def test_a_weight_goes_to_the_class_of_its_exact_spelling_or_else_of_another_case():
    target = Target(("y",), "multiclass", ("A", "a", "b"))
    assert class_weights({"a": 2, "B": 3}, target, np.arange(3)).tolist() == [1, 2, 3]
