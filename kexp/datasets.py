"""The example data sets. Each table can also be read from a file of the user's own."""

import importlib.util
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from kexp.errors import InputError, listed
from kexp.io.reading import read_table
from kexp.io.reading.sources import fingerprint
from kexp.io.table import folded
from kexp.settings import Reading

ABALONE_COLUMNS = (
    *("Length", "Diameter", "Height"),
    *("Whole weight", "Shucked weight", "Viscera weight", "Shell weight", "Age"),
)
IRIS_COLUMNS = ("Sepal length", "Sepal width", "Petal length", "Petal width", "Species")

HR_FILE = "HR_comma_sep.csv"
HR_SHA256 = "2510e274a90547f34c7b0db5a4ab70282c2710eb54252f14921bf980b81a928c"
HR_ADDRESSES = (
    "https://raw.githubusercontent.com/ryankarlos/Human-Resource-Analytics/"
    f"64847804a503dcf5416eba278fee2af8013ede1e/Original_Kaggle_Dataset/{HR_FILE}",
    "https://raw.githubusercontent.com/Dataweekends/zero_to_deep_learning_video/"
    f"efff3403504906c1e38c23f4d35fd3cb98af1950/data/{HR_FILE}",
)
_HR_BY_HAND = f"pass {HR_FILE} with --data FILE, or put it in a folder named by KEXP_DATA"
# Seconds to connect, and then to wait for each piece of the answer.
_TIMEOUTS = (1.5, 10)


def abalone(path: str | Path | None = None) -> pd.DataFrame:
    """UCI Abalone (Nash et al., CC BY 4.0): seven measurements, with the ring count as `Age`.

    A file holds these eight columns by name or in order. Its other columns, such as the sex, are left out.
    """
    if path is None:
        frame = pd.read_csv(_packaged_abalone())
        frame.attrs["source"] = "abalone"
        return _abalone_columns(frame)
    frame = _read(path, _abalone_columns)
    # The columns have been given their names, so a note on the names that reading made up would mislead.
    frame.attrs["notes"] = tuple(note for note in frame.attrs["notes"] if "column_1," not in note)
    return frame


def _abalone_columns(frame: pd.DataFrame) -> pd.DataFrame:
    spelled = {folded(name): name for name in ABALONE_COLUMNS} | {"rings": "Age"}
    named = frame.rename(columns=lambda name: spelled.get(folded(name.replace("_", " ")), name))
    if named.columns.is_unique and set(ABALONE_COLUMNS) <= set(named.columns):
        return named[list(ABALONE_COLUMNS)]
    numbers = frame.select_dtypes("number")
    if numbers.shape[1] != len(ABALONE_COLUMNS):
        raise InputError(
            f"{frame.attrs['source']} has {numbers.shape[1]} number columns; expected these 8, by name or in "
            f"this order: {listed(ABALONE_COLUMNS)}. Check --data."
        )
    return numbers.set_axis(ABALONE_COLUMNS, axis=1)


def _packaged_abalone() -> Path:
    # Finding the package is instant; importing it takes seconds.
    package = importlib.util.find_spec("sklego")
    if package is None or package.origin is None:
        raise InputError(
            "the abalone table comes with scikit-lego, which is not installed. "
            "Install the examples extra or the package itself (pip install scikit-lego), or pass a file with --data."
        )
    return Path(package.origin).parent / "data" / "abalone.zip"


def iris(path: str | Path | None = None) -> pd.DataFrame:
    """Fisher's irises: four measurements and `Species`."""
    if path is not None:
        return _read(path)
    from sklearn.datasets import load_iris

    flowers = load_iris()
    frame = pd.DataFrame(flowers.data, columns=IRIS_COLUMNS[:-1])
    frame[IRIS_COLUMNS[-1]] = flowers.target_names[flowers.target]
    frame.attrs["source"] = "iris"
    return frame


def digits() -> tuple[np.ndarray, np.ndarray]:
    """1,797 handwritten digits as images of shape (8, 8, 1) in 0..1, and their labels."""
    from sklearn.datasets import load_digits

    found = load_digits()
    return (found.images[..., None] / 16).astype(np.float32), found.target


def hr(path: str | Path | None = None) -> pd.DataFrame:
    """Kaggle's Human Resources Analytics, target `left`. Only with no network is it a simulated stand-in."""
    path = path or _hr_in_data_folder() or _hr_downloaded()
    return _simulated_hr() if path is None else _read(path)


def _read(path: str | Path, arrange: Callable[[pd.DataFrame], pd.DataFrame] = lambda frame: frame) -> pd.DataFrame:
    table = read_table(path, Reading())
    frame = table.frame.copy(deep=False)
    frame.attrs = {"source": table.source, "notes": table.notes}
    frame = arrange(frame)
    # pandas hands attrs on to every frame derived from this one, so the file's hash is tied to this content.
    frame.attrs["file_sha256"] = {fingerprint(frame): table.sha256}
    return frame


def _hr_in_data_folder() -> Path | None:
    if not (named := os.environ.get("KEXP_DATA")):
        return None
    place = Path(os.path.expanduser(named))  # noqa: PTH111  (pathlib's raises with no home)
    if not place.exists():
        raise InputError(f"KEXP_DATA names {place}, which does not exist; expected a folder or {HR_FILE}.")
    return next((file for file in (place, place / HR_FILE) if file.is_file()), None)


def _cache_folder() -> Path:
    """The user's own, or a temporary one where there is no home to write to."""
    import pooch

    with suppress(OSError, RuntimeError):
        folder = Path(pooch.os_cache("kexp")).expanduser()
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    return Path(tempfile.gettempdir(), "kexp-cache")


def _hr_downloaded() -> Path | None:
    """The cached file, fetched first if need be. None when no address could be reached at all."""
    import pooch
    import requests
    from requests.exceptions import SSLError

    pooch.get_logger().setLevel("WARNING")
    answers: list[object] = []
    failures: list[OSError] = []
    hooks = {"response": lambda response, **_: answers.append(response)}
    downloader = pooch.HTTPDownloader(timeout=_TIMEOUTS, hooks=hooks)
    for address in HR_ADDRESSES:
        try:
            return Path(pooch.retrieve(address, HR_SHA256, HR_FILE, _cache_folder(), downloader=downloader))
        except OSError as error:
            # A bad certificate, or an answer that broke off, shows that there is a network.
            if answers or isinstance(error, SSLError) or not isinstance(error, requests.ConnectionError):
                failures.append(error)
        except ValueError as error:
            raise InputError(
                f"the download from {address} has the wrong checksum; expected SHA-256 {HR_SHA256}. "
                f"Nothing was kept. Try again, or {_HR_BY_HAND}."
            ) from error
    if failures:
        raise InputError(f"could not download the HR table: {failures[0]}\nTry again, or {_HR_BY_HAND}.")
    if (damaged := _cache_folder() / HR_FILE).exists():
        raise InputError(f"{damaged} has the wrong checksum, and there is no network. Delete it, or {_HR_BY_HAND}.")
    return None


def _simulated_hr(rows: int = 14_999) -> pd.DataFrame:
    """Those who stay, and three sorts who leave: the idle, the burnt out and the sought after."""
    rng = np.random.default_rng(0)
    sort = rng.choice(4, size=rows, p=[0.77, 0.10, 0.06, 0.07])

    def draw(means: list[float], spreads: list[float], low: float, high: float, places: int) -> np.ndarray:
        values = rng.normal(np.array(means)[sort], np.array(spreads)[sort])
        return np.asarray(values.clip(low, high).round(places))

    departments = {"sales": 0.28, "technical": 0.18, "support": 0.15, "IT": 0.08, "product_mng": 0.06}
    departments |= {"marketing": 0.06, "RandD": 0.05, "accounting": 0.05, "hr": 0.05, "management": 0.04}
    frame = pd.DataFrame(
        {
            "satisfaction_level": draw([0.67, 0.41, 0.11, 0.82], [0.19, 0.04, 0.02, 0.06], 0.09, 1, 2),
            "last_evaluation": draw([0.71, 0.51, 0.87, 0.92], [0.15, 0.04, 0.06, 0.06], 0.36, 1, 2),
            "number_project": draw([3.8, 2.0, 6.2, 4.5], [1.0, 0.2, 0.5, 0.5], 2, 7, 0),
            "average_montly_hours": draw([199, 144, 276, 245], [42, 10, 20, 17], 96, 310, 0),
            "time_spend_company": draw([3.2, 3.0, 4.1, 5.2], [1.2, 0.2, 0.3, 0.4], 2, 10, 0),
            "Work_accident": (rng.random(rows) < np.where(sort, 0.05, 0.17)).astype(int),
            "left": ((sort > 0) ^ (rng.random(rows) < 0.015)).astype(int),
            "promotion_last_5years": (rng.random(rows) < np.where(sort, 0.005, 0.026)).astype(int),
            "sales": rng.choice(list(departments), rows, p=list(departments.values())),
            "salary": rng.choice(["low", "medium", "high"], rows, p=[0.49, 0.43, 0.08]),
        }
    )
    note = f"There is no network, so this is a simulated table. For the real one, go online, or {_HR_BY_HAND}."
    frame.attrs = {"source": "hr-simulated", "simulated": True, "notes": (note,)}
    return frame
