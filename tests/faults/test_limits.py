"""Input past a limit is refused while it is being read, so even an endless one needs little time and memory."""

import resource
import subprocess

import pytest

LATTICE = "lmadapt-rescore best-path ark:- --words words.txt"
ENDLESS = {
    "a line": ("yes the | tr '\\n' ' '", "lmadapt-rescore score exported -", "16,777,216 characters"),
    "a hypothesis": ("yes $(yes the | head -n 10002)", "lmadapt-rescore score exported -", "10,000 words"),
    "a list": ("yes 'the\t-1'", "lmadapt-rescore nbest exported - --beam-size 999999999 --out out", "100,000 hyp"),
    "a lattice": ("echo u; yes '0 1 2 1,1,1_2_3_4_5_6_7_8_9'", LATTICE, "'u'"),
    "a vocabulary": ("seq -f w%.0f 2000001", "lmadapt fit text.txt --vocabulary - --valid ref --out out", "2,000,000"),
}


@pytest.mark.parametrize("name", ENDLESS)
def test_endless_input(samples, name):
    source, command, message = ENDLESS[name]
    done = subprocess.run(
        ["bash", "-c", f"({source}) | OPENBLAS_NUM_THREADS=1 timeout 120 {command}"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (3 << 29, 3 << 29)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and message in done.stderr, done.stderr
