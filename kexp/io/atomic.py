"""Files written whole or not at all, with one message for whatever stops that."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from kexp.errors import InputError

DRAFTS = ".kexp-*.draft"
NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Says which path the system refused. A full disk is no fault of the input, so it stays an `OSError`."""
    try:
        yield
    except OSError as error:
        if error.errno is None:  # already in words
            raise
        refused = f"cannot write {path}: {os.strerror(error.errno)}."
        if error.errno in NO_SPACE:
            raise OSError(f"{refused} Free some space, and try again.") from error
        raise InputError(f"{refused} Choose another place, or check that it is writable and not in use.") from error


def draft_of(path: Path) -> Path:
    """A hidden name beside `path` that no other writer has."""
    return path.with_name(DRAFTS.replace("*", secrets.token_hex(8)))


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole."""
    draft = draft_of(path)
    try:
        with writing(path):
            with draft.open("wb") as file:
                with suppress(OSError):
                    shutil.copymode(path, draft)  # a private file stays private
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()
