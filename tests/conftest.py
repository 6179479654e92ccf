import shutil
from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the measurement data in ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def kaldi():
    if not shutil.which("lattice-best-path"):
        pytest.skip("needs Kaldi's programs on PATH")
