"""The failures that kexp reports as a message, with no traceback."""

import difflib
import os
import re
import sysconfig
import textwrap
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


class InputError(ValueError):
    """The table, builder or settings cannot work. Says what was found, what was expected and what to do."""


class TrainingError(RuntimeError):
    """Training began but could not give a trustworthy result."""


class ClusterLost(TrainingError):
    """The scheduler no longer answers. What has finished is kept."""


def listed(names: Sequence[object], most: int = 8) -> str:
    """Names for a message, cut short when there are many."""
    shown = ", ".join(str(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown}, … ({len(names):,} in all)"


def not_found(what: str, name: str, known: Sequence[str], where: str) -> InputError:
    """The error for a misspelt name, with the nearest known one."""
    folded = {option.casefold(): option for option in known}
    near = difflib.get_close_matches(name.casefold(), folded, n=1)
    hint = f' Did you mean "{folded[near[0]]}"?' if near else ""
    return InputError(f'no {what} "{name}" in {where}.{hint}\n{what.capitalize()}s: {listed(known) or "none"}')


def described(error: BaseException) -> str:
    """A user's own exception in a line or two, with the place in their code that raised it."""
    text = re.sub(r"\x1b\[\d+m", "", str(error)).split("Arguments received by")[0]
    text = textwrap.shorten(text, 500, placeholder=" …")
    theirs = [frame for frame in traceback.extract_tb(error.__traceback__) if is_users(frame.filename)]
    place = f" ({Path(theirs[-1].filename).name}, line {theirs[-1].lineno})" if theirs else ""
    return f"{type(error).__name__}: {text}{place}"


@contextmanager
def within_memory() -> Iterator[None]:
    """Running out of memory is no fault of the input, whichever step met it and whatever that step called it."""
    try:
        yield
    except Exception as error:
        for cause in filter(None, (error, error.__cause__)):
            if isinstance(cause, MemoryError) or re.search("resource_?exhausted", f"{type(cause)}{cause}", re.I):
                advice = "Use fewer --jobs, a smaller --batch-size or a smaller model."
                raise TrainingError(f"out of memory ({described(cause)[:200]})\n{advice}") from error
        raise


def is_users(filename: str) -> bool:
    """Whether a source file is the user's own, and not part of Python, a library or kexp."""
    installed = (str(Path(__file__).parent) + os.sep, sysconfig.get_path("stdlib"), "<frozen")
    return not filename.startswith(installed) and not re.search("(site|dist)-packages", filename)
