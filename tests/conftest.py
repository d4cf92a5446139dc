import os
from pathlib import Path

import pytest

from kexp.startup import load_keras

# These start first, or one core would still be busy with them when the other has finished the rest.
SLOWEST = ("test_jax.py", "test_cluster.py", "test_sweeps.py", "test_docs.py", "test_cli.py")


def pytest_collectstart():
    load_keras()  # before a test file imports it the slow way


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in SLOWEST)


@pytest.fixture(scope="session")
def real_data():
    """The folder of public tables, which the project does not ship."""
    folder = Path(os.environ.get("KEXP_REAL_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no folder of real tables: set KEXP_REAL_DATA")
    return folder
