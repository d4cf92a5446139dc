"""Run and sweep folders: naming them, finding them, and reading and writing their JSON."""

import json
import math
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import IO, Any

from kexp.errors import InputError

FORMAT = 1
SUMMARY = "summary.json"
LATEST = "latest"
UNFINISHED = "unfinished"
SWEEP, JOURNAL, TRIALS, BEST = "sweep.json", "journal.jsonl", "trials.csv", "best"
LOCK = ".lock"


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def plain(value: Any) -> Any:
    """The value as strict JSON holds it: Python's own types, and null for a number that is not finite."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    with replacing(path) as file:
        file.write(json.dumps(plain(content), indent=1, ensure_ascii=False).encode() + b"\n")


def read_json(path: Path) -> dict[str, Any]:
    """One of kexp's JSON files, each of which names its format."""
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
        stored = int(content["format"])
    except (OSError, ValueError, KeyError, TypeError) as problem:
        raise damaged(path, problem) from None
    check_format(path, stored)
    return content


def check_format(path: Path, stored: int) -> None:
    if stored > FORMAT:
        raise InputError(f"{path} has format {stored}; this kexp reads up to {FORMAT}. Upgrade kexp.")


def damaged(path: Path, problem: Exception) -> InputError:
    return InputError(f"{path} is missing or damaged ({problem}). Restore it from a copy, or run again.")


def follow_latest(path: Path) -> Path:
    is_pointer = path.name == LATEST and path.is_file()
    return path.with_name(path.read_text(encoding="utf-8")) if is_pointer else path


def find_run(path: str | Path) -> Path:
    """The finished run that `path` leads to: itself, the run that `latest` names, or a sweep's winner."""
    folder = follow_latest(Path(path))
    for candidate in (folder, folder / BEST):
        if (candidate / SUMMARY).is_file():
            return candidate
    if not folder.is_dir():
        raise InputError(f"no folder {path}. Expected a run folder, such as runs/abalone/latest.")
    raise InputError(
        f"{path} is not a finished run: it has no {SUMMARY}. "
        "If the run was interrupted, repeat its command with --out naming this folder."
    )


@contextmanager
def locked(folder: Path, marker: str | None) -> Iterator[None]:
    """Sole use of a folder that is empty, or that holds `marker` from an earlier attempt."""
    from filelock import FileLock, Timeout  # imported late, as it would triple the time of `kexp ls`

    if (folder / SUMMARY).exists():
        raise InputError(f"{folder} holds a finished run, which is never overwritten. Choose another --out.")
    created = [each for each in (folder, *folder.parents) if not each.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        resumes = marker is not None and (folder / marker).exists()
        if not resumes and any(not file.name.startswith(".") for file in folder.iterdir()):
            raise InputError(f"{folder} holds other files; expected a new or empty folder. Choose another --out.")
        lock = FileLock(folder / LOCK, blocking=False)
        lock.acquire()
    except Timeout:
        raise InputError(f"another kexp is writing to {folder}. Wait for it, or choose another --out.") from None
    except OSError as problem:
        raise InputError(f"cannot write to {folder}: {problem.strerror}. Choose another --out.") from None
    try:
        yield
    finally:
        lock.release()
        _tidy(folder, created)


def _tidy(folder: Path, created: Sequence[Path]) -> None:
    """Work that failed before it began leaves nothing behind."""
    with suppress(OSError):
        if (folder / SUMMARY).exists() or [file.name for file in folder.iterdir()] == [LOCK]:
            (folder / LOCK).unlink()
        for each in created:
            each.rmdir()


@contextmanager
def claimed_for_run(folder: Path) -> Iterator[None]:
    """A locked run folder, marked unfinished until the block has written its summary."""
    with locked(folder, UNFINISHED):
        (folder / UNFINISHED).mkdir(exist_ok=True)
        try:
            yield
        finally:
            if (folder / SUMMARY).exists() or not _holds_work(folder):
                shutil.rmtree(folder / UNFINISHED)


def _holds_work(folder: Path) -> bool:
    written = {file.name for file in folder.iterdir() if not file.name.startswith(".")} - {UNFINISHED}
    return bool(written) or any((folder / UNFINISHED).glob("*.npz"))


def new_folder(parent: Path) -> Path:
    """A name for a folder that sorts by time, and that two runs begun at once will not share."""
    return parent / f"{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


def mark_latest(folder: Path) -> None:
    """Point `latest` at the folder: a link, or a file holding its name where links are not allowed."""
    draft = folder.with_name(f".{LATEST}.{os.getpid()}")
    try:
        draft.symlink_to(folder.name, target_is_directory=True)
    except OSError:
        draft.write_text(folder.name, encoding="utf-8")
    draft.replace(folder.with_name(LATEST))
