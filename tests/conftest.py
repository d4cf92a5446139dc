import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of public tables, which the project does not ship."""
    folder = Path(os.environ.get("KEXP_REAL_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no folder of real tables: set KEXP_REAL_DATA")
    return folder
