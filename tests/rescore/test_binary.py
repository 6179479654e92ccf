import os
import shutil
import subprocess

import pytest

from tests.rescore.support import read_costs


@pytest.fixture
def binary():
    if not (path := os.environ.get("LMADAPT_BINARY")):
        pytest.skip("needs `make binary`, and its path in LMADAPT_BINARY")
    return lambda *arguments: subprocess.run([path, *map(str, arguments)], env={}, capture_output=True, text=True)


def test_with_an_empty_environment_it_equals_the_python_command(binary, rescore, exported_model, sotu, tmp_path):
    test = sotu / "test"
    arguments = ["nbest", exported_model, test / "nbest", "--segments", test / "segments", "--ref", test / "text"]
    arguments += ["--weights=auto", "--mbr", "--html", "--device=cpu", "--out"]
    done, expected = binary(*arguments, tmp_path / "binary"), rescore(*arguments, tmp_path / "python")
    assert (done.returncode, done.stdout) == (0, expected.out), done.stderr
    assert (tmp_path / "binary" / "text").read_text() == (tmp_path / "python" / "text").read_text()
    assert read_costs(tmp_path / "binary" / "costs") == pytest.approx(read_costs(tmp_path / "python" / "costs"))


def test_a_pipes_programs_do_not_get_the_bundled_libraries(binary, sotu, tmp_path):
    recipe = sotu.parents[1] / "tests" / "lattices" / "sotu"
    pipe = f'ark:test -z "$LD_LIBRARY_PATH" && {shutil.which("gzip")} -dc {recipe}/decode/lat.1.gz|'
    done = binary("best-path", pipe, "--words", recipe / "lang" / "words.txt")
    assert done.returncode == 0 and done.stdout, done.stderr
