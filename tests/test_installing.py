import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_a_wheel_holds_every_module_and_script_and_rescores(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in "keras_lmadapt", "export", "rescore":
        shutil.copytree(ROOT / name, source / name)
    for name in "setup.py", "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, source)
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-compile", "--target", site]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)

    for package in "keras_lmadapt", "export/lmadapt_export", "rescore/lmadapt_rescore":
        assert all(
            (site / path.relative_to((ROOT / package).parent)).exists() for path in (ROOT / package).rglob("*.py")
        )
    stored, environment = ROOT / "tests/stored/v1", {"PYTHONPATH": str(site), "PATH": f"{site}/bin:{os.defpath}"}
    script = ["compute_sentence_scores.sh", stored / "exported", "temporary", stored / "lists/words_text", "scores"]
    subprocess.run(script, cwd=tmp_path, env=environment, check=True)
    assert len((tmp_path / "scores").read_text().splitlines()) == 6
