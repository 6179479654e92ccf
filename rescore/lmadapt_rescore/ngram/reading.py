"""Loading an n-gram model from whichever kind of file holds it."""

from collections.abc import Mapping
from pathlib import Path

from lmadapt_rescore.errors import InputError
from lmadapt_rescore.formats import arpa, const_arpa, grammar_fst
from lmadapt_rescore.ngram.automaton import END
from lmadapt_rescore.ngram.model import EpsilonModel, FailureModel, NgramModel
from lmadapt_rescore.symbols import SymbolTable
from lmadapt_rescore.text import open_binary

BACKOFF_READINGS: dict[str, type[NgramModel]] = {"failure": FailureModel, "epsilon": EpsilonModel}


def read_ngram(
    path: str | Path, symbols: SymbolTable, backoff: str = "failure", words: SymbolTable | Path | None = None
) -> NgramModel:
    """Read an ARPA file, a G.fst or a G.carpa, as a model of the words in `symbols`.

    Kaldi's two formats hold ids, not words. They are those of `words` (a table or its file), by default `symbols`.
    """
    path = Path(path)
    labels: Mapping[str, int]
    with open_binary(path) as stream:
        head = stream.peek(4)  # type: ignore[attr-defined]
        if head.startswith((grammar_fst.MAGIC, const_arpa.MAGIC)):
            labels = SymbolTable.read(words) if isinstance(words, Path) else words or symbols
            parse = grammar_fst.parse if head.startswith(grammar_fst.MAGIC) else const_arpa.parse
            automaton = parse(stream.read(), labels, path)
        else:
            automaton, labels = arpa.parse(stream, path)
    if backoff == "failure" and head.startswith(const_arpa.MAGIC):
        const_arpa.skip_dead_ends(automaton)
    model = BACKOFF_READINGS[backoff](automaton, labels, symbols, path)
    if not model.vocabulary:
        raise InputError("has none of the words in words.txt; give the words.txt that it was built with", path)
    if END not in automaton.labels:
        raise InputError("has no probability for </s>; build the model with sentence boundaries", path)
    return model
