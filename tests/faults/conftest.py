import multiprocessing
import shutil

import pytest

from tests.faults.support import STORED, write_samples


@pytest.fixture
def thorough(request):
    return request.config.getoption("--thorough")


@pytest.fixture
def samples(tmp_path, monkeypatch):
    """Makes the working folder one with a small, valid input of each format, and the stored models."""
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "samples"))
    write_samples()


@pytest.fixture(scope="session")
def processes():
    """Processes that have done their importing, so that they start at once and a kill meets their real work."""
    context = multiprocessing.get_context("forkserver")
    modules = ["lmadapt_rescore.cli.rescoring", "lmadapt_rescore.cli.tuning", "scipy.optimize"]
    context.set_forkserver_preload([*modules, "keras_lmadapt.training.fitting", "lmadapt_export.exporting"])
    return context
