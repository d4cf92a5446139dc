import csv

import numpy as np
import pandas as pd
import pytest

from kexp.errors import InputError
from kexp.io.writing import read_written, write_table

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "\r=1", "'=1"]


def cells_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_formulas_are_escaped_and_numbers_are_not(tmp_path):
    harmless = ["-1", "+2.5e3", "a=b", "'quoted'"]
    frame = pd.DataFrame({"=name": pd.Categorical(FORMULAS + harmless), "n": -1.5})
    write_table(frame, tmp_path / "out.csv")
    expected = ["'=name", *("'" + cell for cell in FORMULAS), *harmless]
    assert cells_of(tmp_path / "out.csv") == [[cell, "-1.5" if line else "n"] for line, cell in enumerate(expected)]


def test_parquet_holds_text_unchanged(tmp_path):
    frames = (pd.DataFrame({"=name": pd.Categorical([cell]), "n": 1.0}) for cell in FORMULAS)
    assert write_table(frames, tmp_path / "out.parquet") == len(FORMULAS)
    assert pd.read_parquet(tmp_path / "out.parquet")["=name"].tolist() == FORMULAS


@pytest.mark.parametrize("seed", range(5))
def test_reading_undoes_writing(tmp_path, seed):
    random = np.random.default_rng(seed)
    pieces = [*"='-+@,;\" \t\r\n1é", "NA", "None", "nan"]
    frame = pd.DataFrame(
        {
            "-text": ["".join(random.choice(pieces, random.integers(1, 4))) for _ in range(300)],
            "@digits": pd.array(random.choice(["007", "1", "-1", None], 300), dtype="str"),
            "float": random.normal(size=300) * 10.0 ** random.integers(-300, 300, 300),
            "whole": random.choice([1.0, -2.0, np.nan, np.inf], 300),
            "int": random.integers(-(2**62), 2**62, 300),
            "bool": random.random(300) < 0.5,
        }
    )
    assert write_table([frame[:100], frame[100:]], tmp_path / "out.csv") == 300
    back = read_written(tmp_path / "out.csv", text=["@digits"])
    pd.testing.assert_frame_equal(back, frame, check_exact=True)


def test_no_row_is_a_blank_line(tmp_path):
    write_table(pd.DataFrame({"x": [1.0, np.nan, 2.0]}), tmp_path / "out.csv")
    assert cells_of(tmp_path / "out.csv") == [["x"], ["1.0"], [""], ["2.0"]]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, name):
    def frames():
        yield pd.DataFrame({"x": [1]})
        raise InputError("a broken line")

    (tmp_path / name).write_text("old")
    with pytest.raises(InputError, match="a broken line"):
        write_table(frames(), tmp_path / name)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "old")]


@pytest.mark.parametrize("name", ["absent/out.csv", "out.xlsx", "."])
def test_a_path_that_cannot_be_written_gets_a_message(tmp_path, name):
    with pytest.raises(InputError, match="cannot write"):
        write_table(pd.DataFrame({"x": [1]}), tmp_path / name)
