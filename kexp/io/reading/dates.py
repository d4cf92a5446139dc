"""Dates as people write them: 2024-01-31, 31.01.24, 1/31/2024 3:04 PM, Jan 31, 2024 and 2024年1月31日."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kexp.io.reading.labels import GAPS, Distinct
from kexp.io.reading.numbers import floats_of, in_ascii, parts_of
from kexp.io.reading.parsed import ANY_WAY, Parsed

# Spelled out, since the standard library's names follow the machine's locale.
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_PART = rf"\d{{1,4}}|(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}"
_BREAK = r"(?:st|nd|rd|th)?(?:[-/.,年月년월] ?| |\., )"
DATE = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<first>{_PART})(?P<mark>{_BREAK})(?P<second>{_PART})(?:{_BREAK}(?P<third>\d{{1,4}}))?[.月日월일]?"
    r"(?:(?:T|,? +)(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<seconds>\d\d(?:\.\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:Z|UTC|GMT)?"
    r"(?:(?P<zone_sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)
COMPACT_DATE = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])$"
_ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?"
_LAST_SHORT_YEAR = 68  # as in POSIX, 68 is 2068 and 69 is 1969
MOMENT = "datetime64[us]"

# A spreadsheet holds a date as a count of days. Those of five digits run from 1927 on.
SERIAL = r"[1-9]\d{4}(?:[.,]\d+)?"
_SERIAL_ORIGIN = "1899-12-30"
# 1970 to 2049, which leaves out the day counts of SAS, Stata and Unix.
RECENT_SERIALS = (25_569, 54_789)


def parse_serials(column: Distinct) -> Parsed | None:
    """None unless every filled cell is a serial number: among other spellings, 31124 could be anything."""
    filled = column.other_than(GAPS)
    if not filled.any() or not column.labels[filled].str.fullmatch(SERIAL).all():
        return None
    days = floats_of(column.labels.where(filled).str.replace(",", "."))
    moments = pd.to_datetime(np.round(days * 86_400), unit="s", origin=_SERIAL_ORIGIN).to_numpy(MOMENT)
    parsed = Parsed.of_labels(column, {ANY_WAY: moments}, filled, None)
    return dataclasses.replace(parsed, style={"counted_from": _SERIAL_ORIGIN})


def parse_dates(column: Distinct, given: str | None, expected: str | None = None) -> Parsed:
    """Read every label in each order of day, month and year. A time with a zone becomes UTC."""
    iso = column.labels.str.fullmatch(_ISO).to_numpy()
    moments = pd.to_datetime(column.labels.where(iso), format="ISO8601", errors="coerce").to_numpy(MOMENT)
    others = in_ascii(column.labels[~iso]).str.replace(COMPACT_DATE, r"\1-\2-\3", regex=True)
    parts = parts_of(others, DATE)
    clock = _time_of_day(parts)
    ways = {}
    for order, days in _days_by_order(parts).items():
        ways[order] = moments.copy()
        ways[order][~iso] = days + clock
    if "ymd" not in (given, expected) and not _may_lead_with_year(ways):
        del ways["ymd"]
    fits = np.any([pd.notna(values) for values in ways.values()], axis=0)
    return Parsed.of_labels(column, ways, np.asarray(fits), given)


def _may_lead_with_year(ways: dict[str, NDArray[Any]]) -> bool:
    """20/03/14 ends with its year, unless reading it first fits more cells or spans fewer years."""

    def merit(order: str) -> tuple[int, int]:
        read = ways[order][pd.notna(ways[order])]
        return len(read), -len(np.unique(read.astype("datetime64[Y]")))

    return merit("ymd") > max(merit("dmy"), merit("mdy"))


def _days_by_order(parts: pd.DataFrame) -> dict[str, NDArray[Any]]:
    """A month's name or a four-digit year at the front fixes a cell's order; the others follow the column."""
    texts = [parts[name] for name in ("first", "second", "third")]
    first, second, third = (_number_or_month(text) for text in texts)
    lengths = [text.str.len().to_numpy() for text in texts]
    named = [text.str.contains("^[A-Za-z]").to_numpy() for text in texts]
    long_year = [(lengths[place] == 4) & ~named[place] for place in (0, 1)]
    no_day = lengths[2] == 0
    # 2024.01 is a number, and 1.2.10 a version.
    dotted = (parts["mark"] == ".").to_numpy() & ~long_year[0] & (lengths[2] < 4)
    unlike = np.where(no_day, parts["mark"] == ".", dotted & (lengths[0] + lengths[1] < 4))

    year_first, year_last = _year(first, lengths[0]), _year(third, lengths[2])
    free = {
        "dmy": _days(year_last, second, first),
        "mdy": _days(year_last, first, second),
        "ymd": _days(year_first, second, np.where(lengths[2] <= 2, third, np.nan)),
    }
    fixed = [
        (unlike | (named[0] & named[1]), np.datetime64("NaT", "us")),
        (no_day & long_year[0], _days(first, second, np.ones_like(first))),
        (no_day & long_year[1], _days(second, first, np.ones_like(first))),
        (long_year[0], free["ymd"]),
        (named[0], free["mdy"]),
        (named[1], free["dmy"]),
    ]
    conditions, choices = zip(*fixed, strict=True)
    return {order: np.select(conditions, choices, days) for order, days in free.items()}


def _number_or_month(text: pd.Series) -> NDArray[np.float64]:
    month = pd.Index(_MONTHS).get_indexer(pd.Index(text.str.slice(0, 3).str.lower())) + 1
    return np.where(month > 0, month, floats_of(text.where(text.str.isdigit())))


def _year(number: NDArray[np.float64], length: NDArray[Any]) -> NDArray[np.float64]:
    century = np.where(number <= _LAST_SHORT_YEAR, 2000, 1900)
    return np.select([length == 2, (length == 4) & (number >= 1000)], [number + century, number], np.nan)


def _days(year: NDArray[np.float64], month: NDArray[np.float64], day: NDArray[np.float64]) -> NDArray[Any]:
    """NaT where the calendar has no such day."""
    valid = (year >= 1000) & (month >= 1) & (month <= 12) & (day >= 1)
    months = np.where(valid, (year - 1970) * 12 + month - 1, 0).astype(np.int64).astype("datetime64[M]")
    days = months + np.where(valid, day - 1, 0).astype(np.int64).astype("timedelta64[D]")
    return np.where(valid & (days.astype("datetime64[M]") == months), days, np.datetime64("NaT", "us"))


def _time_of_day(parts: pd.DataFrame) -> NDArray[Any]:
    names = ("hour", "minute", "seconds", "zone_hour", "zone_minute")
    hour, minute, seconds, zone_hour, zone_minute = (np.nan_to_num(floats_of(parts[name])) for name in names)
    valid = (hour <= 24) & (minute < 60) & (seconds < 61)
    half = parts["half"].str.lower()
    hour = np.where(half == "", hour, hour % 12 + 12 * (half == "pm").to_numpy())
    ahead = np.where(parts["zone_sign"] == "-", -1, 1) * (zone_hour * 60 + zone_minute)
    microseconds = np.round(((hour * 60 + minute - ahead) * 60 + seconds) * 1e6).astype(np.int64)
    return np.where(valid, microseconds.astype("timedelta64[us]"), np.timedelta64("NaT", "us"))
