import datetime
import decimal
import json

import numpy as np
import pandas as pd
import pytest

from kexp.errors import InputError
from kexp.io.reading import describe, named_like_id, read_table, retype
from kexp.settings import Reading

MEASURED = [str(number * 1.5) for number in range(40)]


def read(cells, name="x", ignore=(), others=None, **settings):
    return read_table(pd.DataFrame({name: cells, **(others or {})}), Reading(**settings), ignore=ignore)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "1,234", "7"], [1234.5, 1234, 7]),
        (["1.234,5", "1.234", "7"], [1234.5, 1234, 7]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["0,125", "1,234"], [0.125, 1.234]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1\u00a0234,5", "1'000", "12 345 678"], [1234.5, 1000, 12345678]),
        (["12,34,567", "5"], [1234567, 5]),
        (["$1,234", "-$5", "($20)", "$-3", "0"], [1234, -5, -20, -3, 0]),
        (["12,50 €", "3 €"], [12.5, 3]),
        (["45%", "7.5 %"], [45, 7.5]),
        (["−2", "3-", "+4", "1e3", ".5", "\uff11\uff12"], [-2, -3, 4, 1000, 0.5, 12]),
        (["1", "?", "NA", " ", "#DIV/0!", "-", "null", "2"], [1, *[np.nan] * 6, 2]),
        ([f"{cell} kg" for cell in MEASURED], [float(cell) for cell in MEASURED]),
        ([1.125, "2", None, decimal.Decimal("3.375")], [1.125, 2, np.nan, 3.375]),
        (pd.to_timedelta([1, 2], unit="min"), [60, 120]),
    ],
)
def test_numbers(cells, expected):
    np.testing.assert_array_equal(read(cells).frame["x"].to_numpy(), np.array(expected, float), strict=True)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["31/01/2024", "03/04/2020"], ["2024-01-31", "2020-04-03"]),
        (["1/31/24", "3/4/99"], ["2024-01-31", "1999-03-04"]),
        (["31.01.2024 18.30.00", "3.4.2020"], ["2024-01-31 18:30", "2020-04-03"]),
        (
            ["Dec 21, 1937", "Monday, 3rd February 2020", "31-Jan-24"],
            ["1937-12-21", "2020-02-03", "2024-01-31"],
        ),
        (["2006/1/2", "2024年1月31日", "2020-02-29"], ["2006-01-02", "2024-01-31", "2020-02-29"]),
        (["1/31/2024 12:05 AM", "1/31/2024 3:04 pm"], ["2024-01-31 00:05", "2024-01-31 15:04"]),
        (
            ["2020-01-01T00:30:00+01:00", "2020-01-01T10:00:00.25Z"],
            ["2019-12-31 23:30", "2020-01-01 10:00:00.25"],
        ),
        (["2024-01", "Feb 2024", "03/2024", "NA"], ["2024-01-01", "2024-02-01", "2024-03-01", None]),
        ([20240101 + day for day in range(20)], pd.date_range("2024-01-01", periods=20)),
        ([datetime.date(2020, 3, 4), datetime.datetime(2020, 3, 5, 6)], ["2020-03-04", "2020-03-05 06:00"]),
        (pd.date_range("2020-01-01", periods=2, tz="Etc/GMT-2"), ["2019-12-31 22:00", "2020-01-01 22:00"]),
    ],
)
def test_dates(cells, expected):
    assert read(cells).frame["x"].tolist() == [pd.Timestamp(moment) for moment in expected]


@pytest.mark.parametrize(
    ("cells", "flag", "setting", "other", "first"),
    [
        (["1,234", "5"], "--decimal", {"decimal": "comma"}, ["0,5", "1"], 1.234),
        (["1,234", "5"], "--decimal", {"decimal": "point"}, ["0.5", "1"], 1234),
        (
            ["03/04/2020", "05/06/2020"],
            "--date-order",
            {"date_order": "dmy"},
            ["31/01/2020", "1/1/2020"],
            pd.Timestamp("2020-04-03"),
        ),
        (
            ["20/03/14", "20/03/15"],
            "--date-order",
            {"date_order": "ymd"},
            ["99/03/14", "99/03/15"],
            pd.Timestamp("2020-03-14"),
        ),
    ],
)
def test_an_ambiguous_column_needs_a_flag_or_another_column(cells, flag, setting, other, first):
    with pytest.raises(InputError, match=f'column "x" has "{cells[0]}" in row 0 .*{flag}'):
        read(cells)
    assert read(cells, **setting).frame["x"][0] == first
    assert read(cells, others={"other": other}).frame["x"][0] == first
    assert read(cells, ignore=["X"]).frame["x"].tolist() == cells


def test_one_odd_cell_does_not_settle_hundreds():
    with pytest.raises(InputError, match="--decimal"):
        read(["1,23", *[f"{number},500" for number in range(1, 300)]])


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([*MEASURED, "about 5"], "number"),
        ([*MEASURED, *["<LOD"] * 15], "number"),
        ([*MEASURED, "2,5"], "number"),
        ([*MEASURED, "inf"], "number"),
        ([1.5, 2.5, np.inf], "number"),
        (["0", "1"] * 20 + ["error"], "number"),
        (["$5", "$6", "$7", "€8"], "number"),
        (["5%", "6%", "7%", "0.5"], "number"),
        (["2020-01-01", "2020-01-02", "2020-01-03", "2020-02-30"], "date"),
    ],
)
def test_stray_cells_stop_the_reading_until_the_user_decides(cells, kind):
    with pytest.raises(InputError, match=f'has "{cells[-1]}" .*--column "x={kind}"'):
        read(cells)
    table = read(cells, column_kinds={"x": kind})
    assert table.frame["x"].isna().tolist() == [cell == cells[-1] for cell in cells]
    assert str(cells[-1]) in table.notes[0]


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("x", [0, 1] * 20, "number"),
        ("x", range(1, 41), "id"),
        ("x", np.random.default_rng(0).permutation(40), "id"),
        ("year", range(1980, 2020), "number"),
        ("price", [number**2 for number in range(40)], "number"),
        ("patient_id", [7, 7, 9, 9], "id"),
        ("No", [3, 8, 9, 12], "id"),
        ("NO", [3, 3, 3, 12, 12], "number"),
        ("index", [0.5, 1.25, 3.5], "number"),
        ("has_id", [True, False], "category"),
        ("x", [f"K-{number}" for number in range(40)], "id"),
        ("x", [f"K-{number // 2}" for number in range(400)], "category"),
        ("x", [f"1234567890123456{number}" for number in range(40)], "id"),
        ("zip", ["02134", "10001"] * 5, "category"),
        ("x", [f"a remark on row {number}" for number in range(40)], "text"),
        ("x", ["I do not agree at all", "I agree with all of it"] * 20, "category"),
        ("x", ["0", "1", "2", "0", "1", "0", "0", "1", "2", "0", "3+"] * 5, "category"),
        ("x", ["1.2.10", "1.3.11"] * 5, "category"),
        ("x", pd.Categorical([1, 2, 1]), "category"),
        ("x", [[1], [2], [1]], "category"),
        ("x", ["Y", "", "Y"], "category"),
        ("x", [5, 5, 5], "constant"),
        ("x", ["a", "a"], "constant"),
        ("x", [None, None], "constant"),
        ("x", ["NA", "NA"], "constant"),
    ],
)
def test_kinds(name, cells, kind):
    table = read(cells, name)
    assert table.column(name).kind == kind
    assert json.loads(json.dumps(describe(table), allow_nan=False))["columns"][0]["reason"]


def test_names_like_ids():
    ids = [
        "id",
        "ID",
        "customerID",
        "PassengerId",
        "patient_id",
        "User ID",
        "userid",
        "InvoiceNo",
        "No",
        "Unnamed: 0",
    ]
    assert all(map(named_like_id, ids))
    assert not any(map(named_like_id, ["paid", "HUMID", "valid", "idle", "acid", "NO2", "floor_number", "idea"]))


@pytest.mark.parametrize(
    ("cells", "numbers", "expected"),
    [
        (["Fire ", "fire", " fire", "no  fire", "no fire", "no fire"], "123", ["fire"] * 3 + ["no fire"] * 3),
        (["TRUE", "false", "TRUE"], "123", ["True", "False", "True"]),
        ([True, False, None], "123", ["True", "False", None]),
        (["None", "Some", "?"], ["1", "None", "2"], ["None", "Some", None]),
        (["NA", "Europe", "Europe"], "123", ["NA", "Europe", "Europe"]),
        (["NA", "EU", "APAC"], ["1", "NA", "2"], ["NA", "EU", "APAC"]),
        (["NA", "male", "female"], ["1", "NA", "2"], [None, "male", "female"]),
    ],
)
def test_labels(cells, numbers, expected):
    table = read(cells, others={"n": np.resize(list(numbers), len(cells))})
    pd.testing.assert_series_equal(table.frame["x"], pd.Series(pd.Categorical(expected), name="x"))


def test_any_kind_can_be_asked_for():
    table = read([1, 2, 2.5], column_kinds={" X": "category"})
    assert table.frame["x"].tolist() == ["1", "2", "2.5"]
    assert retype(table, "x", "number").frame["x"].tolist() == [1, 2, 2.5]
    assert table.column("x").kind == "category"
    ids = read(["007", "008", "009"], "id")
    assert ids.frame["id"].tolist() == ["007", "008", "009"]
    assert retype(ids, "ID", "number").frame["id"].tolist() == [7, 8, 9]


def test_an_impossible_kind_gets_a_message():
    with pytest.raises(InputError, match="names no kind"):
        read([1, 2], column_kinds={"x": "float"})
    with pytest.raises(InputError, match='no column "y"'):
        read([1, 2], column_kinds={"y": "number"})
    with pytest.raises(InputError, match="no cell that is a date"):
        retype(read(["a", "b"]), "x", "date")


def test_describe_counts_and_averages():
    assert describe(read([1.0, None, 4.0, 4.0]))["columns"] == [
        {
            "name": "x",
            "kind": "number",
            "reason": "whole numbers",
            "missing": 1,
            "distinct": 2,
            "mean": 3,
            "min": 1,
            "max": 4,
        }
    ]


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["Biscoe", "Biscoe.", "Biscoe", "Dream"], ["Biscoe", "Dream"]),
        (["Acme Inc.", "Acme Inc.", "acme inc", "Café", "Café", "Café."], ["Acme Inc.", "Café"]),
        (["A1", "A1.", "so", "so..."] * 2, ["A1", "A1.", "so", "so..."]),
    ],
)
def test_a_full_stop_after_a_word_makes_no_label_of_its_own(cells, labels):
    table = read(cells)
    assert list(table.frame["x"].cat.categories) == labels
    assert table.column("x").reason == f"{len(labels)} labels"
    assert bool(table.notes) == (len(labels) < len(set(cells)))


@pytest.mark.parametrize("cells", [[43924, None, 45322.75], ["43924", "NA", "45322,75"]])
@pytest.mark.parametrize(("name", "kinds"), [("OrderDate", {}), ("x", {"x": "date"})])
def test_a_spreadsheets_serial_numbers_are_dates_where_the_name_or_the_user_says_so(cells, name, kinds):
    table = read(cells, name, column_kinds=kinds)
    assert table.frame[name].tolist() == [pd.Timestamp("2020-04-03"), pd.NaT, pd.Timestamp("2024-01-31 18:00")]
    assert f'--column "{name}=number"' in table.notes[0]


def test_a_long_run_of_serial_days_is_no_row_counter():
    assert read(range(43831, 44431), "date").frame["date"].tolist() == list(pd.date_range("2020-01-01", periods=600))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("salary", [43924, 45322]),
        ("sales_to_date", [43924, 45322]),
        ("candidates", [43924, 45322]),
        ("date", [43924, 310124]),
        ("date", [18355, 19753]),
        ("due date fee", ["$43924", "$45322"]),
    ],
)
def test_other_numbers_of_that_size_stay_numbers(name, cells):
    assert read(cells, name).column(name).kind == "number"


def test_a_serial_number_among_written_dates_is_named():
    with pytest.raises(InputError, match="serial number"):
        read(["2020-01-01", "2020-01-02", "2020-01-03", "43924"])
