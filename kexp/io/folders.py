"""Run and sweep folders: naming them, finding them, and reading and writing their JSON."""

import json
import math
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from kexp.errors import InputError
from kexp.io.atomic import DRAFTS, draft_of, replacing, writing

FORMAT = 1
SUMMARY = "summary.json"
LATEST = "latest"
UNFINISHED = "unfinished"
SWEEP, JOURNAL, TRIALS, BEST = "sweep.json", "journal.jsonl", "trials.csv", "best"
LOCK = ".lock"
MARKS = (SUMMARY, JOURNAL)
RUN_TABLES = {name: f"{name}.csv" for name in ("history", "oof", "test", "importance")}
TABLES = (*RUN_TABLES.values(), TRIALS)


class NewerFormat(InputError):
    """A file that may be whole, but that only a later kexp can read."""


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
    text = json.dumps(plain(content), indent=1, ensure_ascii=False) + "\n"
    with replacing(path) as file:
        # A file name that the locale cannot decode holds surrogates, which become JSON's own escapes.
        file.write(text.encode(errors="backslashreplace"))


def read_json(path: Path) -> dict[str, Any]:
    """One of kexp's JSON files, each of which names its format."""
    with reading(path):
        content: dict[str, Any] = json.loads(path.read_bytes())
        check_format(path, content["format"])
    return content


def check_format(path: Path, stored: int) -> None:
    if stored > FORMAT:
        raise NewerFormat(f"{path} has format {stored}; this kexp reads up to {FORMAT}. Upgrade kexp.")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever is absent from a stored file, or of the wrong type, becomes one error that names the file."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as problem:
        cause = f"no {problem}" if isinstance(problem, KeyError) else getattr(problem, "strerror", None)
        raise damaged(path, cause or problem) from None


@contextmanager
def unchanged(folder: Path, summary: Mapping[str, Any]) -> Iterator[None]:
    """Whatever the block reads, or fails to, counts only if the folder still holds the run of this summary."""
    try:
        yield
    finally:
        if read_json(folder / SUMMARY) != summary:
            raise InputError(
                f"{folder} has changed since it was loaded, as when a sweep gets a new winner. Load it again."
            )


def damaged(path: Path, problem: object) -> InputError:
    return InputError(
        f"{path} is missing or damaged ({problem}). Restore it from a copy, or run again with another --out."
    )


def sizes_of(folder: Path, tables: Iterable[Path]) -> dict[str, int]:
    """The `sizes` of a summary. A CSV file that has been cut short shows no sign of it by itself."""
    return {table.relative_to(folder).as_posix(): table.stat().st_size for table in tables}


def check_size(folder: Path, table: Path, summary: Mapping[str, Any]) -> None:
    """A table may have grown, as when git changes its line ends. The earliest folders list no sizes."""
    with reading(table):
        [(name, size)] = sizes_of(folder, [table]).items()
        if size < (written := summary.get("sizes", {}).get(name, 0)):
            raise damaged(table, f"{size:,} bytes of {written:,}")


def follow_latest(path: Path) -> Path:
    if path.name != LATEST or not path.is_file():
        return path
    with reading(path):
        return path.with_name(os.fsdecode(path.read_bytes()).strip())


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

    with ExitStack() as held:
        with writing(folder):
            _check_usable(folder, marker)
            created = [each for each in (folder, *folder.parents) if not each.exists()]
            folder.mkdir(parents=True, exist_ok=True)
            try:
                lock = FileLock(folder / LOCK, blocking=False)
                lock.acquire()
            except Timeout:
                busy = f"another kexp is writing to {folder}. Wait for it, or choose another --out."
                raise InputError(busy) from None
            held.callback(_tidy, folder, created)
            held.callback(lock.release)
            _check_usable(folder, marker)  # again, since the lock's last holder may have just finished
            for left_by_a_kill in list(folder.rglob(DRAFTS)):
                left_by_a_kill.unlink()
        yield


def _check_usable(folder: Path, marker: str | None) -> None:
    if (folder / SUMMARY).exists():
        raise InputError(f"{folder} holds a finished run, which is never overwritten. Choose another --out.")
    resumes = marker is not None and (folder / marker).exists()
    if not resumes and _visible(folder):
        raise InputError(f"{folder} holds other files; expected a new or empty folder. Choose another --out.")


def _visible(folder: Path) -> set[str]:
    return {file.name for file in folder.glob("[!.]*")}


def _tidy(folder: Path, created: Sequence[Path]) -> None:
    """Work that failed before it began leaves nothing behind."""
    with suppress(OSError):
        if (folder / SUMMARY).exists() or [file.name for file in folder.iterdir()] == [LOCK]:
            (folder / LOCK).unlink()
        for each in created:
            each.rmdir()


@contextmanager
def claimed_for_run(folder: Path) -> Iterator[None]:
    """A locked folder, marked unfinished until the block has written its summary."""
    with locked(folder, UNFINISHED):
        with writing(folder):
            (folder / UNFINISHED).mkdir(exist_ok=True)
        try:
            yield
        finally:
            written = _visible(folder) - {UNFINISHED}
            if written & {SUMMARY, SWEEP} or not (written or kept_folds(folder)):
                shutil.rmtree(folder / UNFINISHED, ignore_errors=True)


@contextmanager
def claimed_for_copy(folder: Path) -> Iterator[None]:
    """As for a run, so that a save can be repeated; but a copy may not take the place of trained folds."""
    with claimed_for_run(folder):
        if kept_folds(folder):
            raise InputError(f"{folder} holds the folds of an unfinished run. Save to another folder.")
        yield


def kept_folds(folder: Path) -> list[Path]:
    return list((folder / UNFINISHED).glob("*.npz"))


def new_folder(parent: Path) -> Path:
    """A name for a folder that sorts by time, and that two runs begun at once will not share."""
    return parent / f"{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


def mark_latest(folder: Path) -> None:
    """Point `latest` at the folder: a link, or a file holding its name where links are not allowed."""
    folder = folder.resolve()  # it may have been reached through `latest`
    if folder.name == LATEST:
        return
    latest = folder.with_name(LATEST)
    link = draft_of(latest)
    try:
        link.symlink_to(folder.name, target_is_directory=True)
        link.replace(latest)
    except OSError:
        with replacing(latest) as file:
            link.unlink(missing_ok=True)
            file.write(os.fsencode(folder.name))
            file.flush()
            if latest.is_symlink():
                latest.unlink()  # Windows renames nothing over a link to a folder
