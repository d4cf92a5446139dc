import contextlib
import gzip
import hashlib
import zipfile

import numpy as np
import pandas as pd
import pytest

from kexp.errors import InputError
from kexp.io.reading import delimited, describe, limits, read_table
from kexp.settings import Reading

HEADER = "city,income,score"
ROWS = ["Zürich,52000.5,1", "Oslo,61000,7", "Oslo,1200.25,-3", "Zürich,,4", "Genève,8.5,4", "Oslo,9,2"]
PLAIN = "\n".join([HEADER, *ROWS]) + "\n"
EXPECTED = pd.DataFrame(
    {
        "city": pd.Categorical(["Zürich", "Oslo", "Oslo", "Zürich", "Genève", "Oslo"]),
        "income": [52000.5, 61000, 1200.25, np.nan, 8.5, 9],
        "score": [1.0, 7, -3, 4, 4, 2],
    }
)


@pytest.fixture
def read(tmp_path):
    def read(content, required=(), **settings):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, Reading(**settings), required=required)

    return read


@pytest.fixture(params=[1_000_000, 25], ids=["one block", "many blocks"])
def any_blocks(request, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", request.param)


def with_lines(after, *lines):
    return "\n".join([HEADER, *ROWS[:after], *lines, *ROWS[after:]]) + "\n"


SPELLINGS = {
    "plain": PLAIN,
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "no last newline": PLAIN.strip(),
    "blank last lines": PLAIN + "\n\n",
    "tabs": PLAIN.replace(",", "\t"),
    "pipes": PLAIN.replace(",", "|"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "padded": PLAIN.replace(",", " , "),
    "quoted after a space": '"' + PLAIN.strip().replace(",", '", "').replace("\n", '"\n"') + '"',
    "aligned with spaces": PLAIN.replace(",,", ",?,").replace(",", "   "),
    "trailing separator": PLAIN.replace("\n", ",\n"),
    "trailing separator in rows only": HEADER + "\n" + ",\n".join(ROWS) + ",\n",
    "utf-16": PLAIN.encode("utf-16"),
    "byte-order mark": PLAIN.encode("utf-8-sig"),
    "windows-1252": PLAIN.encode("cp1252"),
    "padded with NUL": PLAIN.replace("Genève", "Genève\0"),
    "gzip": gzip.compress(PLAIN.encode(), mtime=0),
}
SKIPPED = {
    "title": "Incomes by city\n\n" + PLAIN,
    "padded title": "Incomes,,\n,,\n" + PLAIN,
    "details": "Exported,2020-01-31\n# by hand, mostly\n" + PLAIN,
    "separator line": "sep=,\n" + PLAIN,
    "units": with_lines(0, ",EUR,points"),
    "units with dashes": with_lines(0, ",$,-"),
    "empty rows": with_lines(2, ",,", "  ", ""),
    "second section": with_lines(3, "", "The north", HEADER.upper()),
    "totals": with_lines(6, "Total,114218.25,15"),
    "footnote": with_lines(6, "", "Source: a survey"),
}


@pytest.mark.usefixtures("any_blocks")
@pytest.mark.parametrize("name", [*SPELLINGS, *SKIPPED])
def test_every_way_of_saving_gives_the_same_table(read, name):
    table = read({**SPELLINGS, **SKIPPED}[name])
    pd.testing.assert_frame_equal(table.frame, EXPECTED)
    assert table.notes or name not in SKIPPED


@pytest.mark.usefixtures("any_blocks")
@pytest.mark.parametrize("broken", ["Oslo,5", "Oslo,1,5,3", "Oslo,1,5,", "Oslo"])
def test_a_broken_line_is_named_or_set_aside(read, broken):
    with pytest.raises(InputError, match=r"line 5 .*--skip-bad-lines"):
        read(with_lines(3, broken))
    table = read(with_lines(3, broken), skip_bad_lines=True)
    pd.testing.assert_frame_equal(table.frame, EXPECTED)
    assert table.notes == ("Skipped 1 broken line (line 5).",)


@pytest.mark.usefixtures("any_blocks")
def test_lines_are_counted_past_text_of_several_lines(read):
    with pytest.raises(InputError, match="line 7 "):
        read(with_lines(1, '"New\n\nYork",1,2', "Oslo,4,4", "Oslo,5"))


@pytest.mark.parametrize("lines", [['Oslo,1,"2'], ['"Oslo,1,2', "Oslo,3,4", '"Oslo,5,6']])
def test_an_open_quote_swallows_no_rows(read, lines):
    with pytest.raises(InputError, match=r"line 304 .* quote"):
        read(with_lines(2, *ROWS * 50, *lines))


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("M,0.5,3\nF,0.25,4\nM,0.5,9\n", ["column_1", "column_2", "column_3"], 3),
        ("p,x,s\ne,x,y\np,b,s\ne,x,s\n", ["column_1", "column_2", "column_3"], 4),
        ("colour,size\nred,big\nred,small\nblue,big\n", ["colour", "size"], 3),
        ("0,1,2\n5,3,1\n2,8,4\n", ["0", "1", "2"], 2),
        ("land,2019,2020\nA,5,3\nB,2,8\nA,1,1\n", ["land", "2019", "2020"], 3),
        (",x,y\n0,5,3\n1,2,8\n", ["Unnamed: 0", "x", "y"], 2),
        ('"x","y"\n"1",5,3\n"2",2,8\n"3",1,1\n', ["Unnamed: 0", "x", "y"], 3),
        ("x,x,y\n1,5,3\n4,2,8\n", ["x", "x_2", "y"], 2),
        (
            ",2019,,2020,\nshop,in,out,in,out\nA,1,2,3,4\nB,5,6,7,9\n",
            ["shop", "2019 in", "2019 out", "2020 in", "2020 out"],
            2,
        ),
        ("kind,x,y\nA,NA,?\nB,1,2\nA,4,3\n", ["kind", "x", "y"], 3),
        ("x\n1.5\n2.5\n", ["x"], 2),
    ],
)
def test_the_header_is_found(read, text, names, rows):
    table = read(text)
    assert (list(table.frame), len(table.frame)) == (names, rows)


def test_the_user_can_say_where_the_header_is(read):
    text = "7,3\n5,4\n6,1\n"
    assert list(read(text, header=True).frame) == list(read(text, required=["3"]).frame) == ["7", "3"]
    assert len(read("a,b\nc,d\n", header=False).frame) == 2
    assert list(read("x,y,z\n" + PLAIN, skip_rows=1).frame) == list(EXPECTED)


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("", {}, "is empty"),
        (HEADER, {}, "no data rows"),
        (PLAIN, {"skip_rows": 50}, "--skip-rows"),
        ("a,a,a\nb,b,c\n1,2,3\n4,5,7\n6,1,1\n", {}, "--skip-rows 1"),
        ("1,oops,7\n4,5,6\n7,2,9\n", {}, "--no-header"),
        ("y,y\n1,2\n4,3\n", {"required": ["y"]}, 'two columns named "y"'),
        (PLAIN, {"encoding": "ascii"}, "--encoding"),
        (PLAIN, {"encoding": "klingon"}, "--encoding"),
        (PLAIN, {"separator": ";;"}, "--separator"),
        (PLAIN, {"sheet": "Data"}, "not a workbook"),
        (gzip.compress(PLAIN.encode(), mtime=0)[:-20], {}, "damaged gzip"),
        (b"PK\x03\x04 and no more", {}, "not a readable workbook"),
        (b"PAR1 and no more", {}, "not readable Parquet"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), {}, "not CSV text"),
    ],
)
def test_what_cannot_be_read_gets_a_message(read, content, settings, message):
    with pytest.raises(InputError, match=message):
        read(content, **settings)


def test_a_missing_file_or_a_folder_gets_a_message(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(InputError, match="expected a CSV"):
            read_table(path)


@pytest.mark.parametrize("limit", ["ROWS", "COLUMNS", "CELLS", "BYTES", "LINE_CHARACTERS"])
def test_a_table_past_a_limit_is_refused(read, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(InputError, match="the limit is 2"):
        read(PLAIN)


def test_an_accent_far_down_decides_the_encoding(read):
    text = HEADER + "\n" + "Oslo,61000,7\n" * 20_000 + "\n".join(ROWS)
    assert read(text.encode("cp1252")).frame["city"].iloc[-2] == "Genève"


@pytest.mark.usefixtures("any_blocks")
def test_a_column_that_changes_late_is_read_whole(read):
    table = read("n;code\n" + "5;12\n7;31\n" * 6 + "1.250;A\n2,5;B\n1;C\n3;D\n")
    assert table.frame["n"].tolist()[-5:] == [7, 1250, 2.5, 1, 3]
    assert table.frame["code"].tolist()[:2] == ["12", "31"]


def test_parquet_and_dataframes_give_the_same_table(tmp_path):
    path = tmp_path / "table.parquet"
    EXPECTED.to_parquet(path)
    assert read_table(path).sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    for source in (path, EXPECTED.astype(object), EXPECTED.convert_dtypes().set_axis(list("abcdef"))):
        pd.testing.assert_frame_equal(read_table(source).frame, EXPECTED)


def test_a_dataframe_is_hashed_by_names_and_values():
    frames = [EXPECTED, EXPECTED.copy(), EXPECTED.rename(columns=str.upper), EXPECTED.assign(score=0.0)]
    first, copy, renamed, changed = (read_table(frame).sha256 for frame in frames)
    assert first == copy
    assert len({first, renamed, changed}) == 3


def write_workbook(path, sheets, first_row=1):
    main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    links = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

    def cell(place, line, value):
        inside = f' t="inlineStr"><is><t>{value}</t></is>' if isinstance(value, str) else f"><v>{value}</v>"
        return "" if pd.isna(value) else f'<c r="{"BCDE"[place]}{line}"{inside}</c>'

    with zipfile.ZipFile(path, "w") as book:
        listing = "".join(f'<sheet name="{name}" sheetId="1" r:id="{name}"/>' for name in sheets)
        book.writestr("xl/workbook.xml", f'<workbook {main} xmlns:r="{links}"><sheets>{listing}</sheets></workbook>')
        targets = "".join(
            f'<Relationship Id="{name}" Type="{links}/worksheet" Target="worksheets/{name}.xml"/>' for name in sheets
        )
        book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{targets}</Relationships>")
        root = f'<Relationship Id="book" Type="{links}/officeDocument" Target="xl/workbook.xml"/>'
        book.writestr("_rels/.rels", f"<Relationships>{root}</Relationships>")
        for name, rows in sheets.items():
            data = "".join(
                f'<row r="{line}">{"".join(cell(at, line, value) for at, value in enumerate(row))}</row>'
                for line, row in enumerate(rows, first_row)
            )
            book.writestr(f"xl/worksheets/{name}.xml", f"<worksheet {main}><sheetData>{data}</sheetData></worksheet>")


def test_the_sheet_is_found_or_named(tmp_path):
    path = tmp_path / "book.xlsx"
    data = [["Incomes"], list(EXPECTED), *EXPECTED.to_numpy().tolist()]
    write_workbook(path, {"Empty": [], "Notes": [["a", "b"], [1.125, "1,5"], [2.375, "2,5"]], "Data": data}, 3)
    for table in (read_table(path), read_table(path, Reading(sheet="data"))):
        pd.testing.assert_frame_equal(table.frame, EXPECTED)
        assert "Skipped 1 title (row 3)." in table.notes
    other = read_table(path, required=["a"])
    assert other.frame.to_dict("list") == {"a": [1.125, 2.375], "b": [1.5, 2.5]}
    assert "--sheet" in other.notes[0]
    with pytest.raises(InputError, match='Did you mean "Data"'):
        read_table(path, Reading(sheet="Dta"))


@pytest.mark.parametrize("seed", range(10))
def test_random_tables_come_back_as_pandas_wrote_them(read, monkeypatch, seed):
    random = np.random.default_rng(seed)
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", int(random.integers(300, 3000)))
    labels = ["a,b", 'say "hi"', "two\nlines", "x;y", "None", "é", "it's", "back\\slash"]
    frame = pd.DataFrame(
        {
            "label": pd.Categorical(random.choice(labels, 60)),
            "amount": np.where(
                random.random(60) < 0.1, np.nan, random.normal(size=60) * 10.0 ** random.integers(-8, 9, 60)
            ),
            "when": pd.to_datetime(random.integers(0, 2 * 10**9, 60), unit="s").as_unit("us"),
        }
    )
    text = frame.to_csv(
        index=False,
        sep=random.choice(list(",;\t|")),
        decimal=random.choice(list(".,")),
        date_format=["%d.%m.%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%Y-%m-%dT%H:%M:%S"][seed % 3],
    )
    pd.testing.assert_frame_equal(read(text).frame, frame, check_exact=True)


def test_damaged_text_gives_a_table_or_a_message(read):
    random = np.random.default_rng(0)
    for _ in range(60):
        characters = list(random.choice([*SKIPPED.values()]))
        for place in random.integers(len(characters), size=random.integers(1, 12)):
            characters[place] = random.choice([*"\",;\n\\' .-1", ""])
        with contextlib.suppress(InputError):
            table = read("".join(characters))
            assert [column.name for column in table.columns] == list(table.frame)


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("file", "shape", "name", "facts"),
    [
        ("as-saved/air_quality.csv", (9357, 15), "Date", {"kind": "date", "distinct": 391}),
        ("as-saved/diagnosis.data", (120, 8), "column_1", {"min": 35.5}),
        ("as-saved/film_gross.csv", (579, 6), "inflation_adjusted_gross", {"max": 5_228_953_251}),
        ("as-saved/forest_fires.csv", (243, 14), "Classes", {"distinct": 2}),
        ("as-saved/real_estate.xlsx", (414, 8), "No", {"kind": "id"}),
        ("as-saved/used_cars_ko.csv", (1268, 6), "가격", {"kind": "number"}),
        ("as-saved/weather_ja.csv", (4018, 4), "平均気温(℃)", {"kind": "number"}),
        ("tables/adult.csv", (32561, 15), "column_2", {"missing": 1836}),
        ("tables/penguins.csv", (344, 8), "sex", {"missing": 11, "distinct": 2}),
        ("tables/telco_churn.csv", (7043, 21), "TotalCharges", {"kind": "number", "missing": 11}),
        ("tables/titanic.csv", (891, 12), "Ticket", {"kind": "category"}),
    ],
)
def test_real_files(real_data, file, shape, name, facts):
    table = read_table(real_data / file, Reading(skip_bad_lines="fires" in file))
    found = next(column for column in describe(table)["columns"] if column["name"] == name)
    assert table.frame.shape == shape
    assert {fact: found[fact] for fact in facts} == facts
