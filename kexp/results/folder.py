"""Run and sweep folders: naming them, finding them, and reading and writing their JSON."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO, Any

from kexp.errors import InputError

FORMAT = 1
SUMMARY = "summary.json"
LATEST = "latest"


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
        newer = content["format"] > FORMAT
    except (OSError, ValueError, KeyError, TypeError) as problem:
        raise damaged(path, problem) from None
    if newer:
        raise InputError(
            f"{path} has format {content['format']}; this kexp reads up to {FORMAT}. Upgrade kexp."
        )
    return content


def damaged(path: Path, problem: Exception) -> InputError:
    return InputError(f"{path} is missing or damaged ({problem}). Restore it from a copy, or run again.")


def find_run(path: str | Path) -> Path:
    """The finished run that `path` leads to: itself, the run that `latest` names, or a sweep's winner."""
    folder = Path(path)
    if folder.name == LATEST and folder.is_file():
        folder = folder.with_name(folder.read_text(encoding="utf-8"))
    for candidate in (folder, folder / "best"):
        if (candidate / SUMMARY).is_file():
            return candidate
    if not folder.is_dir():
        raise InputError(f"no folder {path}. Expected a run folder, such as runs/abalone/latest.")
    raise InputError(
        f"{path} is not a finished run: it has no {SUMMARY}. "
        "If the run was interrupted, repeat its command with --out naming this folder."
    )


def new_folder(parent: Path) -> Path:
    """A folder named after the present moment, which no other run can have taken."""
    parent.mkdir(parents=True, exist_ok=True)
    while True:
        folder = parent / datetime.now().strftime("%Y%m%d-%H%M%S-%f")[:-3]
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        return folder


def mark_latest(folder: Path) -> None:
    """Point `latest` at the folder: a link, or a file holding its name where links are not allowed."""
    draft = folder.with_name(f".{LATEST}.{os.getpid()}")
    try:
        draft.symlink_to(folder.name, target_is_directory=True)
    except OSError:
        draft.write_text(folder.name, encoding="utf-8")
    draft.replace(folder.with_name(LATEST))
