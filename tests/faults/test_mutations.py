"""A damaged input gives a result or an `InputError`: never a traceback, a hang or a huge allocation."""

import random
import re
import signal
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from keras_lmadapt import Corpus
from lmadapt_rescore.errors import InputError
from lmadapt_rescore.formats.data_directory import Recordings, read_transcripts
from lmadapt_rescore.formats.lattice_input import LatticeInput
from lmadapt_rescore.formats.nbest_input import read_nbest
from lmadapt_rescore.formats.nemo import read_manifest
from lmadapt_rescore.lattices.collection import Lattices
from lmadapt_rescore.lattices.limits import Pruning
from lmadapt_rescore.lattices.old_lm import OldLm
from lmadapt_rescore.lattices.rescoring import rescore_lattices
from lmadapt_rescore.metrics import References
from lmadapt_rescore.nbest.rescoring import rescore_lists
from lmadapt_rescore.ngram.reading import read_ngram
from lmadapt_rescore.scoring.model import ExportedModel
from lmadapt_rescore.scoring.sentences import score_file
from lmadapt_rescore.symbols import SymbolTable
from lmadapt_rescore.tuning.weights import Weights

ODD_FIELDS = (
    b'|-1|0|nan|-inf|1e999|1e38|99999999999999999999|2147483647|\xff|\0|\xe2\x80\xa8|\xd9\xa3|=|,|_|"|[]|{}|null'
)
SECONDS = 10


def mutate(data, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        start = rng.randrange(len(data) + 1)
        fields, lines = list(re.finditer(rb"[\w.+-]+", data)), data.splitlines(keepends=True)
        match rng.randrange(7):
            case 0:
                data = data[:start]
            case 1:
                data = data[:start] + rng.randbytes(1) + data[start + 1 :]
            case 2:
                data = data[:start] + data[start + rng.randrange(1, 9) :]
            case 3:
                data = data[:start] + rng.choice([b"\xff" * 4, b"\xff\xff\xff\x7f", bytes(4)]) + data[start + 4 :]
            case 4 | 5 if fields:
                field, other = (
                    rng.choice(fields),
                    rng.choice([rng.choice(ODD_FIELDS.split(b"|")), rng.choice(fields)[0]]),
                )
                data = data[: field.start()] + other + data[field.end() :]
            case 6 if lines:
                lines[rng.randrange(len(lines))] = rng.choice([b"", rng.choice(lines)])
                data = b"".join(lines)
    return data


def lists(model, source, manifest=None, weights=None):
    found = read_nbest(source, manifest and read_manifest(manifest))
    rescore_lists(model, found, weights=weights and Weights.read(weights), backward_beam=0).transcripts()


def lattices(model, source, words="words.txt"):
    found = Lattices(LatticeInput(source, words), OldLm(None), Weights.default(), Pruning())
    list(rescore_lattices(model, found, None, Weights.default(), Pruning()))


def ngram(_, name):
    symbols = SymbolTable.read("words.txt")
    for reading in "failure", "epsilon":
        read_ngram(name, symbols, reading).token_costs(symbols.encode("abacdcc"), np.array([3, 0, 4]))


def segments(_):
    Recordings.from_segments(Path("segments"), Path("sides")).group(["u1", "u2", "u3"])


def exported(_):
    lists(ExportedModel("exported", "cpu", 1), "lists")


FORMATS = {
    "Kaldi n-best": ("lists/*", partial(lists, source="lists")),
    "ESPnet": ("espnet/*/*", partial(lists, source="espnet")),
    "NeMo beams": ("beams.tsv", partial(lists, source="beams.tsv", manifest="manifest.json")),
    "NeMo manifest": ("manifest.json", partial(lists, source="beams.tsv", manifest="manifest.json")),
    "binary CompactLattice": ("binary.lat", partial(lattices, source="binary.lat")),
    "binary Lattice": ("plain.lat", partial(lattices, source="plain.lat")),
    "text lattice": ("text.lat", partial(lattices, source="text.lat")),
    "scp": ("lat.scp", lambda _: list(LatticeInput("scp:lat.scp", "words.txt"))),
    "SLF": ("u.slf", partial(lattices, source="u.slf", words=None)),
    "words.txt": ("words.txt", lambda _: list(LatticeInput("binary.lat", "words.txt"))),
    "ARPA": ("lm.arpa", partial(ngram, name="lm.arpa")),
    "G.fst": ("G.fst", partial(ngram, name="G.fst")),
    "G.carpa": ("G.carpa", partial(ngram, name="G.carpa")),
    "segments": ("segments", segments),
    "reco2file_and_channel": ("sides", segments),
    "utt2spk": ("utt2spk", lambda _: Recordings.from_utt2spk(Path("utt2spk")).group(["u1", "u2"])),
    "transcripts": ("ref", lambda _: References.read("ref").score(read_transcripts("utt2spk")).errors),
    "text to score": ("ref", lambda model: list(score_file(model, "ref"))),
    "training text": ("text.txt", lambda _: Corpus.read("text.txt")),
    "weights": ("weights.json", partial(lists, source="lists", weights="weights.json")),
    "mixture": ("mixture.json", lambda _: str(Weights.read("mixture.json"))),
    "model.json": ("exported/model.json", exported),
}


@pytest.fixture
def time_limit():
    earlier = signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"no end within {SECONDS} seconds"))
    yield lambda: signal.alarm(SECONDS)
    signal.alarm(0)
    signal.signal(signal.SIGALRM, earlier)


@pytest.mark.parametrize("name", FORMATS)
def test_mutations(samples, thorough, time_limit, name):
    (pattern, use), model, refused = FORMATS[name], ExportedModel("exported", "cpu", 1), 0
    originals = {path: path.read_bytes() for path in sorted(Path().glob(pattern))}
    use(model)
    for seed in range(10_000 if thorough else 100):
        path = (rng := random.Random(seed)).choice(list(originals))
        path.write_bytes(damaged := mutate(originals[path], rng))
        time_limit()
        try:
            use(model)
        except InputError as error:
            refused += 1
            assert "\n" not in str(error)
        except Exception as error:
            error.add_note(f"seed {seed}, {path}: {damaged[:600]}")
            raise
        path.write_bytes(originals[path])
    assert refused
