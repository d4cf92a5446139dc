"""Tables to CSV or Parquet."""

from collections.abc import Collection, Iterable
from pathlib import Path

import pandas as pd


def write_table(frames: pd.DataFrame | Iterable[pd.DataFrame], path: Path) -> int:
    frame = frames if isinstance(frames, pd.DataFrame) else pd.concat(frames)
    if path.suffix == ".parquet":
        frame.to_parquet(path, index=False)
    else:
        frame.to_csv(path, index=False)
    return len(frame)


def read_written(path: Path, text: Collection[str] = ()) -> pd.DataFrame:
    types = dict.fromkeys(text, "str")
    return pd.read_csv(path, dtype=types, keep_default_na=False, na_values=[""], float_precision="round_trip")
