import dataclasses
import json

import numpy as np
import pandas as pd
import pytest

from kexp.errors import InputError
from kexp.io import table as tables
from kexp.io.reading import read_like, read_table
from kexp.io.table import Column
from kexp.settings import Reading

TRAINING = "id;size;day;grade;y\n001;1,5;31/01/2020;High;1\n002;2,25;03/04/2020;low;0\n003;4;05/04/2020;low;1\n"


@pytest.fixture
def predict(tmp_path):
    """Reads `new` by the decisions on `training`, after those have been through JSON."""

    def predict(new, training=TRAINING, kinds=None, **options):
        (tmp_path / "old.csv").write_text(training)
        table = read_table(tmp_path / "old.csv", Reading(column_kinds=kinds or {}))
        features = [column for column in table.columns if column.name not in ("id", "y")]
        columns = [Column(**json.loads(json.dumps(dataclasses.asdict(column)))) for column in features]
        if isinstance(new, str):
            (tmp_path / "new.csv").write_text(new)
            new = tmp_path / "new.csv"
        typed, kept = zip(*read_like(new, columns, file_columns=list(table.frame), **options), strict=True)
        return pd.concat([pd.concat(typed), pd.concat(kept)], axis="columns")

    return predict


@pytest.mark.parametrize(
    "new",
    [
        "size;day;grade\n1,234;03/04/2020;High\n",
        " GRADE ,extra,Day,size\n high ,x,2020-04-03,1.234\n",
        "009;1,234;03/04/2020;High;1\n",
        "1,234;03/04/2020;High\n",
        pd.DataFrame({"size": [1.234], "day": [pd.Timestamp("2020-04-03")], "grade": ["HIGH"]}),
    ],
)
def test_one_row_is_read_by_the_training_decisions(predict, new):
    assert predict(new).to_dict("records") == [{"size": 1.234, "day": pd.Timestamp("2020-04-03"), "grade": "High"}]


def test_a_file_spelled_otherwise_is_read_by_its_own_evidence(predict):
    rows = predict('size,day,grade\n"1,234",03/04/2020,low\n0.5,12/31/2020,new\n')
    assert rows["size"].tolist() == [1234, 0.5]
    assert rows["day"][0] == pd.Timestamp("2020-03-04")
    assert rows["grade"].tolist() == ["low", "new"]


@pytest.mark.parametrize(
    ("training", "new", "message"),
    [
        (TRAINING, "size;day\n1;2020-01-01\n", 'no column "grade"'),
        (TRAINING, "size;day;grade\n", "no data rows"),
        (TRAINING, "1;2020-01-01\n", "no header"),
        (TRAINING, "size;day;grade\n1;;low\nbig;;low\n", '"big" in line 3'),
        (TRAINING, "size;day;grade\n1;43924;low\n", '"43924" in line 2'),
        (TRAINING, "size;day;grade\n1.234;;low\n", "--decimal"),
        (TRAINING, "size;day;grade\n1;03/04/2020;low\n1;12/31/2020;low\n", "line 3"),
        (TRAINING, "size;day;grade\n45%;;low\n", "bare numbers"),
        ("x,y\n0.5,1\n2,0\n", 'x,y\n"1,234",1\n', "--decimal"),
        ("x,y\n2020-01-31,1\n2020-02-01,0\n", "x,y\n03/04/2020,1\n", "--date-order"),
        ("x,y\n45%,1\n20%,0\n", "x,y\n0.45,1\n", "numbers in %"),
        ("x,y\n$5,1\n$6,0\n", "x,y\n€5,1\n", r"numbers in \$"),
    ],
)
def test_what_might_be_misread_is_refused(predict, training, new, message):
    with pytest.raises(InputError, match=message):
        predict(new, training, chunk_rows=1)


def test_a_row_out_for_each_row_in(predict):
    notes = []
    new = "id;size;day;grade\n007;1;;low\n;;;\n\n1.50;3;;?\n;;;\n"
    rows = predict(new, keep=["ID"], chunk_rows=2, on_note=notes.append)
    assert rows["id"].tolist() == ["007", "", "1.50"]
    np.testing.assert_array_equal(rows["size"], [1, np.nan, 3])
    assert rows["grade"].isna().tolist() == [False, True, True]
    assert list(rows.index) == [0, 1, 2]
    assert notes == ["Skipped 2 empty rows (lines 4, 6)."]


@pytest.mark.parametrize("cells", [[2, 1, 2], [2.0, 1.0, 2.0], ["2", " 1.0", 2], pd.Categorical([2, 1, 2])])
def test_labels_that_are_digits_match_numbers(predict, cells):
    new = pd.DataFrame({"x": cells}, index=[9, 9, 4])
    rows = predict(new, "x,y\n1,0\n2,1\n", {"x": "category"}, chunk_rows=2)
    assert rows["x"].tolist() == ["2", "1", "2"]
    assert list(rows.index) == [9, 9, 4]


def test_parquet_streams_and_keeps_long_ids(predict, tmp_path):
    ids = pd.array([2**60 + 1, None, 3], dtype="Int64")
    pd.DataFrame({"x": [1.5, None, 3], "id": ids}).to_parquet(tmp_path / "new.parquet")
    rows = predict(tmp_path / "new.parquet", "x,y\n1,0\n2,1\n", keep=["id"], chunk_rows=2)
    np.testing.assert_array_equal(rows["x"], [1.5, np.nan, 3])
    assert rows["id"][0] == 2**60 + 1


@pytest.mark.parametrize("day", ["43924", "2020-04-03", 43924.0, pd.Timestamp("2020-04-03")])
def test_serial_dates_and_full_stops_are_read_as_in_training(predict, day):
    training = "date,island,y\n43000,Biscoe,1\n43100,Biscoe,0\n43500,Dream,0\n"
    rows = predict(pd.DataFrame({"date": [day], "island": ["Biscoe."]}), training)
    assert rows.to_dict("records") == [{"date": pd.Timestamp("2020-04-03"), "island": "Biscoe"}]


SEXES = "x,y\nM,1\nF,0\nM,0\n"


@pytest.mark.parametrize("chunk_rows", [5, 100])
@pytest.mark.parametrize(
    ("training", "kinds", "message"),
    [
        (SEXES, {}, '"Male" in row 0 .* none of its 12 values is like .* expected M, F.*x=category'),
        ("x,y\n1,1\n2.5,0\nbroken,0\n", {"x": "number"}, "none of its 12 values .* expected numbers"),
        ("x,y\n2020-01-31,1\n2020-02-01,0\nbroken,0\n", {"x": "date"}, "none of its 12 values .* expected dates"),
    ],
)
def test_a_column_with_no_usable_value_is_refused(predict, training, kinds, message, chunk_rows):
    with pytest.raises(InputError, match=message):
        predict(pd.DataFrame({"x": ["Male", "Female", None] * 6}), training, kinds, chunk_rows=chunk_rows)


@pytest.mark.parametrize(
    ("cells", "kinds", "counted"),
    [
        (["X"], {}, "1 of 1 value"),
        (["X"] * 30, {}, "30 of 30 values"),
        (["X", "x"] * 15, {}, "30 of 30 values"),
        (["X", "Y"] * 15 + ["f", None], {}, "30 of 31 values"),
        (["X", "Y"] * 15, {"x": "category"}, "30 of 30 values"),
    ],
)
def test_new_labels_are_counted(predict, cells, kinds, counted):
    notes, reading = [], Reading(column_kinds=kinds)
    rows = predict(pd.DataFrame({"x": cells}), SEXES, reading=reading, chunk_rows=20, on_note=notes.append)
    assert len(rows) == len(cells)
    assert notes == [f'Read as an unknown label: column "x" has "X" in row 0 of DataFrame ({counted}).']


def test_stray_words_that_are_read_as_missing_are_counted(predict):
    notes = []
    predict("x,y\n1,0\nlost,0\n", "x,y\n1,1\n2.5,0\nbroken,0\n", {"x": "number"}, on_note=notes.append)
    assert len(notes) == 1
    assert '"lost" in line 3' in notes[0]


def test_one_stray_word_throughout_is_read_as_missing(predict):
    rows = predict(pd.DataFrame({"x": ["undetectable"] * 12}), "x,y\n1,1\n2.5,0\nundetectable,0\n", {"x": "number"})
    assert rows.x.isna().tolist() == [True] * 12


def test_no_label_of_a_column_with_very_many_is_called_unknown(predict):
    towns, notes = [f"town {number}" for number in range(1500)], []
    training = pd.DataFrame({"x": towns * 2, "y": 1}).to_csv(index=False)
    rows = predict(pd.DataFrame({"x": sorted(towns)[-30:]}), training, {"x": "category"}, on_note=notes.append)
    assert (rows.x.tolist(), notes) == (sorted(towns)[-30:], [])


def test_a_rare_label_among_very_many_stays_apart_from_its_common_twin(predict):
    training = pd.DataFrame({"x": ["aB", *(f"town {number}" for number in range(1200))] * 2 + ["Ab"], "y": 1})
    assert predict("x\naB\nAb\n", training.to_csv(index=False), {"x": "category"}).x.tolist() == ["aB", "Ab"]


def test_labels_kept_apart_leave_the_others_to_match_in_any_case(predict):
    rows = predict("x\nFEMALE\nmale\nMALE\n", "x,y\nMale,1\nFemale,0\nmale,1\n", {"x": "category"})
    assert rows.x.tolist() == ["Female", "male", "MALE"]


def test_a_wider_parquet_file_comes_in_fewer_rows_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "BLOCK_CELLS", 19)
    for width, rows in [(2, [10]), (4, [5, 5])]:
        pd.DataFrame(np.ones((10, width))).rename(columns=str).to_parquet(tmp_path / "new.parquet")
        assert [len(typed) for typed, _ in read_like(tmp_path / "new.parquet", [Column("0", "number", "")])] == rows
