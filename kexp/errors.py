"""The two failures that kexp reports as a message, with no traceback."""

import difflib
from collections.abc import Sequence


class InputError(ValueError):
    """The table, builder or settings cannot work. Says what was found, what was expected and what to do."""


class TrainingError(RuntimeError):
    """Training began but could not give a trustworthy result."""


def listed(names: Sequence[object], most: int = 8) -> str:
    """Names for a message, cut short when there are many."""
    shown = ", ".join(str(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown}, … ({len(names):,} in all)"


def not_found(what: str, name: str, known: Sequence[str], where: str) -> InputError:
    """The error for a misspelt name, with the nearest known one."""
    folded = {option.casefold(): option for option in known}
    near = difflib.get_close_matches(name.casefold(), folded, n=1)
    hint = f' Did you mean "{folded[near[0]]}"?' if near else ""
    return InputError(
        f'no {what} "{name}" in {where}.{hint}\n{what.capitalize()}s: {listed(known) or "none"}'
    )
