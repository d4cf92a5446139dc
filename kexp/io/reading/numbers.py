"""Numbers as people write them: 1.234,5 and $1,234.50, 12 %, (300) and 4 kg."""

import dataclasses
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kexp.io.reading.labels import GAP_WORDS, GAPS, TWO_WAY_NUMBER, Distinct
from kexp.io.reading.parsed import ANY_WAY, DOUBTS_PER_PROOF, Parsed

CURRENCY = r"[A-Z]{0,2}\$|[€£¥₹₩₽₺₪₫฿円元원]|USD|EUR|GBP|CHF|JPY|INR"
_UNIT = rf" ?(?:%|{CURRENCY}|°[CF]?|[kcm]m|[km]g)| [A-Za-zμ][A-Za-z/]{{0,9}}[23]?"
NUMBER = (
    rf"^(?P<lead>[-+(]?) ?(?P<currency>(?:{CURRENCY})?) ?(?P<sign>[-+(]?)"
    r"(?P<digits>\d(?:[\d.,' ’]*[\d.])?|[.,]\d+)(?P<exponent>(?:[eE][-+]?\d+)?)"
    rf"(?P<unit>(?:{_UNIT})?)(?P<trail>[-)]?)$"
)
# Digits that a number would not preserve: 007, or more of them than a float holds.
CODE = r"^0\d\d+$|^\d{16,}$"

# Arrow compiles a pattern at each call, which a table of many columns cannot afford.
_BARE_LINES = re.compile(r"(?:[-+]?[.,]?\d[\d.,]*+(?:[eE][-+]?\d+)?\n)*+", re.ASCII)
_TWO_WAY_LINE = re.compile(TWO_WAY_NUMBER, re.MULTILINE)
_MARKS = {"point": (".", ","), "comma": (",", ".")}  # the decimal mark, then the thousands mark
_GAPS = pa.array(sorted(GAPS), pa.large_string())
_MOST_UNITS = 4  # more than this, and "12 Elm" and "3 Oak" are not measurements


def parse_plain(values: pd.Series, given: str | None) -> Parsed | None:
    """The fast way for text that is all bare numbers and gaps. None if it needs a closer look."""
    text = pa.array(values, pa.large_string())
    if parsed := _bare_numbers(text, given):
        return parsed
    text = pc.ascii_trim_whitespace(text)
    is_gap = pc.is_in(text, _GAPS)
    parsed = _bare_numbers(pc.if_else(is_gap, None, text), given)
    gaps = GAP_WORDS.intersection(pc.unique(text.filter(is_gap)).to_pylist())
    return parsed and dataclasses.replace(parsed, gaps=gaps)


def _bare_numbers(text: pa.Array, given: str | None) -> Parsed | None:
    # A cast that fails is slow, so the first cells are tried by pattern.
    start = "\n".join([*text[:200].drop_null().to_numpy(zero_copy_only=False), ""])
    if not _BARE_LINES.fullmatch(start) or (way := _plain_way(text, start, given)) is None:
        return None
    try:
        floats = pc.cast(pc.replace_substring(text, ",", ".") if way == "comma" else text, pa.float64())
    except pa.ArrowInvalid:
        return None
    numbers = np.asarray(floats, dtype=np.float64)
    filled = np.isfinite(numbers)
    count = int(np.count_nonzero(filled))
    if count + floats.null_count < len(numbers):
        return None
    return Parsed({way: numbers}, filled, count, style={"marks": _MARKS[way][0] if way else "", "unit": ""})


def _plain_way(text: pa.Array, start: str, given: str | None) -> str | None:
    """The decimal mark of bare numbers, if the first cells prove it or it is given."""
    for way, (mark, other) in _MARKS.items():
        if marked := start.count(mark):
            doubts = len(_TWO_WAY_LINE.findall(start))
            proven = given == way if given else doubts <= DOUBTS_PER_PROOF * (marked - doubts)
            # The cast itself refuses a comma among points, but not the reverse.
            return way if proven and (way == "point" or not _any(text, rf"\{other}")) else None
    if _any(text, rf"\.|{CODE}"):
        return "point" if given == "point" and not _any(text, CODE) else None
    return ANY_WAY


def _any(text: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())


def in_ascii(labels: pd.Series) -> pd.Series:
    """Full-width digits, no-break spaces and typographic minus signs as their plain forms."""
    return labels.str.normalize("NFKC").str.replace("[−–]", "-", regex=True)


def parts_of(labels: pd.Series, pattern: str) -> pd.DataFrame:
    """A column for each named group, blank where a label does not match."""
    parts = pc.extract_regex(pa.chunked_array(pa.array(labels)).combine_chunks(), pattern)
    columns = {
        field.name: pd.Series(part, dtype="str") for field, part in zip(parts.type, parts.flatten(), strict=True)
    }
    return pd.DataFrame(columns).fillna("")


def floats_of(text: pd.Series) -> NDArray[np.float64]:
    """Well-formed numbers as floats, and blanks as NaN."""
    return np.array(pc.cast(pa.array(text.where(text != "")), pa.float64()), dtype=np.float64)


def parse_numbers(column: Distinct, given: str | None) -> Parsed:
    """Read every label with each decimal mark. Cells in another unit than the column's stay unread."""
    parts = parts_of(in_ascii(column.labels), NUMBER)
    signs = _signs(parts)
    ways = {way: signs * _magnitudes(parts, *marks) for way, marks in _MARKS.items()}
    fits = np.isfinite(ways["point"]) | np.isfinite(ways["comma"])

    units = (parts["currency"] + parts["unit"]).str.strip()
    uses = pd.Series(column.counts[fits]).groupby(units[fits].to_numpy()).sum()
    unit = _main_unit(uses)
    # A bare 0.5 among percentages may be 50%, but a bare 5 among dollars is $5.
    agrees = (units == unit).to_numpy() | ((units == "").to_numpy() & ((unit != "%") | (ways["point"] == 0)))
    ways = {way: np.where(agrees & np.isfinite(values), values, np.nan) for way, values in ways.items()}

    fits = fits & agrees if len(uses) > _MOST_UNITS else fits
    fits |= column.labels.str.fullmatch("[-+]?inf(inity)?", case=False).to_numpy()
    marks = "".join(mark for mark in ".," if parts["digits"].str.contains(mark, regex=False).any())
    parsed = Parsed.of_labels(column, ways, fits, given)
    return dataclasses.replace(parsed, style={"marks": marks, "unit": unit})


def _main_unit(uses: pd.Series) -> str:
    """The commonest unit. A currency counts even if few cells show it."""
    money = uses[uses.index.astype("str").str.fullmatch(CURRENCY)]
    return str((money if len(money) else uses).idxmax()) if len(uses) else ""


def _signs(parts: pd.DataFrame) -> NDArray[np.float64]:
    written = parts["lead"] + parts["sign"] + "#" + parts["trail"]
    positive, negative = written.isin(["#", "+#"]), written.isin(["-#", "#-", "(#)"])
    return np.select([positive, negative], [1.0, -1.0], np.nan)


def _magnitudes(parts: pd.DataFrame, decimal: str, thousands: str) -> NDArray[np.float64]:
    gap = f"[{thousands}' ’]"
    # 1,234,567 or, as in India, 12,34,567
    grouped = rf"[1-9]\d{{0,2}}(?:{gap}\d{{3}})+|[1-9]\d?(?:{gap}\d\d)+[{thousands}]\d{{3}}"
    valid = parts["digits"].str.fullmatch(rf"(?:\d+|{grouped})(?:[{decimal}]\d*)?|[{decimal}]\d+")
    bare = parts["digits"].where(valid).str.replace(gap, "", regex=True).str.replace(decimal, ".")
    return floats_of(bare + parts["exponent"])
