"""Scoring text in which each line stands alone."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from lmadapt_rescore.arrays import Floats, Ints, offsets_of, row_sums
from lmadapt_rescore.formats.hypothesis_lines import encode_sentences
from lmadapt_rescore.scoring.context import empty_start
from lmadapt_rescore.scoring.devices import retried
from lmadapt_rescore.scoring.model import ExportedModel
from lmadapt_rescore.scoring.trie import token_costs
from lmadapt_rescore.symbols import SymbolTable
from lmadapt_rescore.text import read_keyed_lines, split_words
from lmadapt_rescore.vocabulary import SKIPPED, UNKNOWN, check_coverage

_WORDS_BEFORE_JUDGING = 100_000  # so that text in another language is refused before it is all scored


def _token_costs(model: ExportedModel, words: Ints, lengths: Ints) -> Floats:
    return token_costs(model.scorer, empty_start(model.scorer), np.zeros(len(lengths), int), words, lengths)


def score_sentences(model: ExportedModel, sentences: Iterable[str], ignored: Collection[str] = ()) -> Floats:
    """−ln P of each sentence, from `<s>` through `</s>`, with no context."""
    split = [split_words(sentence) for sentence in sentences]
    lengths = np.array([len(words) for words in split], int)
    words = model.vocabulary.encode((word for words in split for word in words), ignored)
    return row_sums(retried(lambda: _token_costs(model, words, lengths)), lengths + 1)


def score_file(
    model: ExportedModel, path: str | Path, ignored: Collection[str] = (), per_token: bool = False
) -> Iterator[tuple[Sequence[str], Sequence[Sequence[float]]]]:
    """Blocks of the keys of `key words…` lines, and for each line its cost, or that of each word and of `</s>`."""

    def blocks() -> Iterator[tuple[Sequence[str], Ints, Ints]]:
        symbols, model_ids, unknown, total = SymbolTable(), np.zeros(0, np.int32), 0, 0
        for numbers, keys, sentences in read_keyed_lines(path):
            spelled, lengths = encode_sentences(sentences, symbols, path, numbers)
            model_ids = np.append(model_ids, model.vocabulary.encode(symbols.words[len(model_ids) :], ignored))
            words = model_ids[spelled]
            unknown += int(np.count_nonzero(words == UNKNOWN))
            total += int(np.count_nonzero(words != SKIPPED))
            if total > _WORDS_BEFORE_JUDGING:
                check_coverage(unknown, total, path)
            yield keys, words, lengths
        check_coverage(unknown, total, path)

    def score(block: tuple[Sequence[str], Ints, Ints]) -> tuple[Sequence[str], Sequence[Sequence[float]]]:
        keys, words, lengths = block
        costs = _token_costs(model, words, lengths)
        if per_token:
            return keys, [part.tolist() for part in np.split(costs, offsets_of(lengths + 1)[1:-1])]
        return keys, row_sums(costs, lengths + 1)[:, None].tolist()

    return model.map(score, blocks())
