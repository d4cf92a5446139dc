import numpy as np
import pandas as pd
import pytest

from kexp import datasets
from kexp.data.dataset import load_dataset
from kexp.data.leaks import check_leaks
from kexp.data.target import describe_target
from kexp.errors import InputError
from kexp.settings import Settings


def check(data, target="y", **settings):
    settings = Settings(target=target, **settings)
    sample = load_dataset(data, settings)
    check_leaks(sample, describe_target(sample, settings.kind), np.arange(len(sample)), settings)


def table(rows=300, columns="abcdy", seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(5, 1, (rows, len(columns))), columns=list(columns))


def with_gaps(values):
    return values.mask(np.random.default_rng(1).random(len(values)) < 0.3)


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(
    "disguise",
    [lambda y: y, lambda y: 32 - 1.8 * y, np.exp, lambda y: 1 / y, lambda y: (y * 3).round(1), np.float32],
)
def test_a_disguised_number_is_a_leak(disguise, gaps):
    frame = table()
    leak = pd.Series(disguise(frame.y))
    with pytest.raises(InputError, match=r'--drop "leak"\n.*--allow "leak"'):
        check(frame.assign(leak=with_gaps(leak) if gaps else leak))


@pytest.mark.parametrize("rows", [40, 20_000])
@pytest.mark.parametrize(
    "disguise",
    [
        lambda y: y,
        lambda y: y.map({"p": 7, "q": -1, "r": 3}),
        lambda y: with_gaps(y.map({"p": "u", "q": "v", "r": "w"})),
        lambda y: y + np.where(y.index % 2, "-early", "-late"),
    ],
)
def test_a_relabelled_class_is_a_leak(disguise, rows):
    frame = table(rows).assign(y=np.random.default_rng(0).choice(list("pqr"), rows))
    with pytest.raises(InputError, match='"leak" is a relabelling'):
        check(frame.assign(leak=disguise(frame.y)))


def test_a_column_filled_in_for_one_rare_class_only_is_a_leak():
    frame = table(50_000).assign(y=np.arange(50_000) % 5000 == 0)
    with pytest.raises(InputError, match='"refund" is missing'):
        check(frame.assign(refund=frame.a.where(frame.y)))


def test_all_leaks_are_named_at_once_and_can_be_dropped_or_allowed():
    frame = table().eval("y = a + b").eval("twice = 2 * y").assign(log=lambda frame: np.log(frame.y))
    with pytest.raises(InputError, match='--drop "twice" --drop "log" --drop "a" --drop "b"'):
        check(frame)
    check(frame, drop=["twice", "log"], allow=["A", "b"])


@pytest.mark.parametrize(("formula", "named"), [("a + c", '"a" . "c" equals'), ("d - a + b", '"b" . "d" - "a"')])
@pytest.mark.parametrize("change", [lambda f: f, lambda f: f.round(2), lambda f: f.assign(a=with_gaps(f.a))])
def test_parts_that_sum_to_the_target_are_a_leak(formula, named, change):
    frame = table().eval(f"y = {formula}")
    with pytest.raises(InputError, match=named):
        check(change(frame.assign(decoy=frame.y + table(seed=1).a / 5, empty=with_gaps(table(seed=2).a))))


def test_a_sum_is_found_among_more_columns_than_rows():
    frame = table(150, [f"c{number}" for number in range(400)])
    with pytest.raises(InputError, match=r'"c7" \+ "c311" equals'):
        check(frame.assign(y=frame.c7 + frame.c311))


@pytest.mark.parametrize(
    "formula",
    [
        "2 * a - 3 * b + 0.5 * c",
        "a + b + 0.3 * c",
        "10000 * a + b",
        "a + b + 0.01 * (noise - 5)",
        "a + 0.02 * noise",
        "a > 5",
        "1 * (a > 4) + 1 * (a > 6)",
        "100 * (flag > 0) + noise",
    ],
)
def test_a_task_that_is_merely_easy_passes(formula):
    frame = table().assign(flag=np.arange(300) % 2, noise=table(seed=1).a)
    check(frame.assign(y=frame.eval(formula, engine="python")).drop(columns="noise"))


@pytest.mark.parametrize("seed", range(12))
def test_tiny_wide_tables_pass_by_chance(seed):
    rng = np.random.default_rng(seed)
    rows = 4 + seed
    frame = pd.DataFrame(rng.integers(2 + seed % 3, size=(rows, 100))).add_prefix("c")
    check(frame.assign(y=np.arange(rows) % 2))
    check(frame.assign(y=np.arange(rows) % 3), kind="regression")


def test_many_levels_copied_rows_and_groups_are_no_evidence():
    names = table(200).assign(name=[f"n{row}" for row in range(200)], y=np.arange(200) % 2)
    check(names, column_kinds={"name": "category"})
    check(pd.concat([names] * 8))
    visits = pd.concat([names] * 8).assign(a=table(1600).a.array, patient_id=np.arange(1600) % 200)
    check(visits)


def test_only_the_given_rows_are_looked_at():
    frame = table()
    sample = load_dataset(frame.assign(a=frame.y.where(frame.index < 100, frame.a)), Settings(target="y"))
    check_leaks(sample, describe_target(sample), np.arange(100, 300), Settings())
    with pytest.raises(InputError, match="copy"):
        check_leaks(sample, describe_target(sample), np.arange(100), Settings())


def test_petal_width_passes():
    check(datasets.iris(), "Species")
    check(datasets.iris()[:100], "Species")


@pytest.mark.real_data
def test_real_tables(real_data):
    with pytest.raises(InputError, match=r'"casual" \+ "registered" equals the target "cnt"'):
        check(real_data / "tables" / "bike_hour.csv", "cnt")
    check(real_data / "tables" / "bike_hour.csv", "cnt", drop="casual")
    for name, target in {"titanic": "Survived", "penguins": "species", "diamonds": "price"}.items():
        check(real_data / "tables" / f"{name}.csv", target)
