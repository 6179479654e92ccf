import math

import numpy as np
import pytest

from lmadapt_rescore.errors import InputError
from lmadapt_rescore.formats.lattice_input import LatticeInput
from tests.lattices.support import routes

ON_LINKS = """\
# a comment
VERSION=1.0
UTTERANCE="call 7"
lmscale=12 wdpenalty=-1
N=5 L=5
I=0 t=0.00
I=1 t=0.10
I=2 t=0.40
I=3 t=0.40
I=4 t=0.50
J=0 S=0 E=1 W=<s> a=-5
J=1 S=1 E=2 W=caf\\303\\251 a=-10 l=-2
J=2 S=1 E=3 W=\\'em a=-20 l=-3
J=3 S=2 E=4 W=!SENT_END l=-1
J=4 S=3 E=4 W=!NULL l=-1
"""
ON_NODES = """\
U=/audio/call_7.mfc
lmscale=12 wdpenalty=-1 start=9 end=4
NODES=5 LINKS=5
I=9 time=0.00 WORD=!ENTER
I=1 time=0.10 WORD=!SENT_START
I=2 time=0.40 WORD="café"
I=3 time=0.40 WORD='em
I=4 time=0.50 WORD=</s>
J=0 START=9 END=1 acoustic=-5
J=1 START=1 END=2 acoustic=-10 language=-2
J=2 START=1 END=3 acoustic=-19 language=-3 r=-1
J=3 START=2 END=4 language=-1
J=4 START=3 END=4 language=-1
"""


def read(tmp_path, text):
    (tmp_path / "a.slf").write_bytes(text.encode())
    source = LatticeInput(tmp_path)
    (lattice,) = source
    found = routes(lattice)
    words = [source.symbols.decode(np.array(route.words)) for route in found]
    return source, lattice, words, np.array([route[2:4] for route in found])


@pytest.mark.parametrize(
    "text",
    [
        ON_LINKS,
        ON_NODES,
        "\ufeff" + ON_NODES.replace("\n", "\r\n\r\n").replace(" ", "\t"),
        ON_LINKS.replace("\n", " \n  ").rstrip(),
    ],
)
def test_only_real_words_come_out(tmp_path, text):
    source, lattice, words, costs = read(tmp_path, text)
    assert (lattice.key, source.lm_weight, words) == ("call_7", 12, [["café"], ["'em"]])
    np.testing.assert_allclose(costs, [[3, 16], [4, 26]])
    assert lattice.frames[lattice.words > 0].tolist() == [30, 30]


def test_bases(tmp_path):
    np.testing.assert_allclose(read(tmp_path, "base=10\n" + ON_LINKS)[3] / math.log(10), [[3, 16], [4, 26]], 1e-6)
    _, lattice, _, costs = read(tmp_path, "base=0 N=2 L=2\nI=0\nI=1\nJ=0 S=0 E=1 W=a l=0.5\nJ=1 S=0 E=1 W=b l=0\n")
    assert lattice.key == "a"
    np.testing.assert_allclose(costs, [[math.log(2), 0]], 1e-6)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("J=4 S=3 E=4 W=!NULL l=-1\n", "", "'call_7' declares 5 nodes and 5 links but has 5 and 4"),
        ("S=3 E=4", "S=3 E=8", "a.slf:15: E=8 is no node"),
        ("S=3 E=4", "S=3", "a.slf:15: the E= field '' is not a finite number"),
        ("a=-10", "a=-10,5", "a.slf:12: the a= field '-10,5' is not a finite number"),
        ("I=3 ", "I=2 ", "lists a node twice"),
        ("N=5 L=5\n", "", "has no N= and L="),
        ("J=4", "VERSION=1.0\nJ=4", "a.slf:15: has a second header"),
        ("J=4 ", "4 ", "a.slf:15: expected SLF's"),
    ],
)
def test_bad_slf_is_refused(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, ON_LINKS.replace(old, new))
