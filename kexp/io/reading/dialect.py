"""The separator, quote and escape characters of a text file, from its first lines."""

import re
from typing import Any

from kexp.errors import InputError

_SAMPLE_CHARACTERS = 12_000
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def dialect_of(lines: list[str], separator: str | None) -> dict[str, Any]:
    """Arguments for `csv.reader`."""
    lines = [line.replace("\0", "") for line in lines if line.strip()]
    separator = _SEPARATOR_NAMES.get(separator or "", separator)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n' or not separator.isascii()):
        raise InputError(f'separator (--separator) is {separator!r}; expected one character, or "tab".')
    candidates = [separator] if separator else _likely_separators(lines[len(lines) // 2 :])
    # A title tells nothing of the dialect, and a long one would fill the sample.
    sample = "".join(line for line in lines if any(mark in line for mark in candidates))
    sample = sample[:_SAMPLE_CHARACTERS].rpartition("\n")[0] or sample[:_SAMPLE_CHARACTERS]
    found = None
    if len(candidates) > 1 or re.search(r"\B'|\\", sample):
        import clevercsv  # slow to import, and most files leave it nothing to choose between

        found = clevercsv.Detector().detect(sample, delimiters=candidates)
    return {
        "delimiter": found.delimiter if found and found.delimiter in candidates else candidates[0],
        "quotechar": "'" if found and found.quotechar == "'" else '"',
        "escapechar": "\\" if found and found.escapechar == "\\" else None,
        "skipinitialspace": True,
    }


def _likely_separators(lines: list[str]) -> list[str]:
    marks = [mark for mark in "\t;,|" if 2 * sum(mark in line for line in lines) > len(lines)]
    widths = {len(line.split()) for line in lines}
    return marks or [" " if len(widths) == 1 and min(widths) > 2 else ","]
