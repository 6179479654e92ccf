"""Text as word ids, kept on disk so that it need not fit in memory."""

import tempfile
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from lmadapt_rescore.arrays import Floats, Ints
from lmadapt_rescore.errors import InputError
from lmadapt_rescore.formats.data_directory import Recordings, read_transcripts
from lmadapt_rescore.symbols import EPSILON, SymbolTable
from lmadapt_rescore.text import read_blocks, split_words
from lmadapt_rescore.vocabulary import (
    BOUNDARY,
    RESERVED_WORDS,
    SKIPPED,
    UNKNOWN,
    Vocabulary,
    check_coverage,
    is_marker,
    is_unknown_symbol,
)

MAX_VOCABULARY = 2_000_000
MAX_SPELLINGS = 20_000_000  # distinct words in a text, in or out of the vocabulary
_BLOCK_TOKENS = 1 << 20
_MIN_LINES_TO_JUDGE = 5
# Text with this share of `<unk>`, such as Penn Treebank, has had its rare words replaced already.
_PREPARED_TEXT_UNKNOWN_RATE = 0.01


def _sentences(path: Path) -> Iterator[list[str]]:
    """Each sentence's words, and an empty list between documents."""
    if not path.is_dir():
        for _, lines in read_blocks(path):
            yield from map(split_words, lines)
        return
    transcripts = read_transcripts(path / "text")
    recordings, keys = Recordings.from_directory(path), list(transcripts)
    for recording in recordings.group(keys) if recordings.source else [list(range(len(keys)))]:
        yield from filter(None, (transcripts[keys[index]] for index in recording))
        yield []


class _TokenFile:
    """int32 values, appended in blocks and then mapped into memory."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `finish`)
        self.size = 0

    def append(self, tokens: Ints) -> None:
        self._file.write(tokens.astype(np.int32).tobytes())
        self.size += len(tokens)

    def finish(self) -> Ints:
        with self._file:
            self._file.flush()
            return np.asarray(np.memmap(self._file, np.int32, "r")) if self.size else np.zeros(0, np.int32)


def _blocks(tokens: Ints) -> Iterator[Ints]:
    return (tokens[start : start + _BLOCK_TOKENS] for start in range(0, len(tokens), _BLOCK_TOKENS))


def _count(tokens: Ints, size: int) -> Ints:
    return sum((np.bincount(block, minlength=size) for block in _blocks(tokens)), np.zeros(size, np.int64))


@dataclass(frozen=True)
class Corpus:
    """Sentences of word ids, each ended by `BOUNDARY`, in documents."""

    vocabulary: Vocabulary
    tokens: Ints
    sentence_offsets: Ints  # into `tokens`
    document_offsets: Ints  # into the sentences
    counts: Ints  # of each word
    document_weights: Floats | None = None  # how often an epoch reads each, if not once

    def sentences(self, start: int, stop: int) -> Ints:
        return self.tokens[self.sentence_offsets[start] : self.sentence_offsets[stop]]

    @property
    def document_starts(self) -> Ints:
        """For each sentence, the first token of its document."""
        return np.repeat(self.sentence_offsets[self.document_offsets[:-1]], np.diff(self.document_offsets))

    def spans(self, two_sided: bool = False) -> Ints:
        """Each sentence's span for `Repeats`: its surroundings are its document's earlier text, or all the rest."""
        starts, stops = self.sentence_offsets[:-1], self.sentence_offsets[1:]
        ends = np.repeat(self.sentence_offsets[self.document_offsets[1:]], np.diff(self.document_offsets))
        return np.column_stack([self.document_starts, starts, stops, ends if two_sided else stops])

    def reversed(self) -> Self:
        """The text read from its last word to its first. Each sentence still ends with `BOUNDARY`."""
        file = _TokenFile()
        for block in _blocks(self.tokens[-2::-1]):
            file.append(block)
        file.append(self.tokens[-1:])
        offsets = (offsets[-1] - offsets[::-1] for offsets in (self.sentence_offsets, self.document_offsets))
        weights = None if self.document_weights is None else self.document_weights[::-1]
        return type(self)(self.vocabulary, file.finish(), next(offsets), next(offsets), self.counts, weights)

    def first(self, tokens: int) -> Self:
        """The sentences that start within this many tokens."""
        return self.part(0, int(self.sentence_offsets[:-1].searchsorted(tokens)))

    def part(self, start: int, stop: int) -> Self:
        """These sentences alone, with no weights."""
        tokens, offsets = self.sentences(start, stop), self.sentence_offsets[start : stop + 1]
        documents = np.unique(self.document_offsets.clip(start, stop)) - start
        return type(self)(self.vocabulary, tokens, offsets - offsets[0], documents, _count(tokens, len(self.counts)))

    @classmethod
    def read(
        cls,
        paths: str | Path | Sequence[str | Path],
        vocabulary: Vocabulary | None = None,
        words: list[str] | None = None,
        weights: Sequence[float] | None = None,
    ) -> Self:
        """Read one sentence a line with a blank line between documents, or a Kaldi data directory.

        Without a `vocabulary`, one is made from `words`, or else from the words that occur at least twice.
        Several texts are joined, and `weights` says how many times an epoch reads each, such as 0.5 or 3.
        """
        texts = [Path(paths)] if isinstance(paths, str | Path) else list(map(Path, paths))
        if weights and (len(weights) != len(texts) or max(weights) < 1):
            raise InputError(f"give a weight for each of the {len(texts)} texts, one of them being at least 1")
        path = " + ".join(map(str, texts))
        symbols, spelled, document_ends, text_ends = _read_symbols(texts)
        from_own_words = vocabulary is None and words is None
        if vocabulary is None:
            vocabulary = _choose_vocabulary(symbols.words, _count(spelled, len(symbols.words)), words, path)
        ids = vocabulary.encode(symbols.words)
        # Notation such as a written-out `</s>` is left out, but the end of the line is a boundary.
        ids[EPSILON] = BOUNDARY
        file, sentence_ends = _TokenFile(), [np.zeros(1, np.int64)]
        for block in _blocks(spelled):
            encoded = ids[block]
            encoded = encoded[encoded != SKIPPED]
            sentence_ends.append(file.size + 1 + np.flatnonzero(encoded == BOUNDARY))
            file.append(encoded)
        tokens = file.finish()
        counts = _count(tokens, len(vocabulary))
        if counts[BOUNDARY] == len(tokens):
            raise InputError("has no words; give text with one sentence on each line", path)
        if not from_own_words:
            check_coverage(int(counts[UNKNOWN]), len(tokens) - int(counts[BOUNDARY]), path)
        documents = np.unique([0, *document_ends])
        by_document = np.array(weights)[np.searchsorted(text_ends, documents[1:])] if weights else None
        return cls(vocabulary, tokens, np.concatenate(sentence_ends), documents, counts, by_document)

    def pieces(self, cut_after: Ints) -> Ints:
        """Sentence offsets of the documents, cut further after the given sentences."""
        return np.union1d(self.document_offsets, cut_after + 1)

    def cuts_every(self, tokens: int) -> Ints:
        """The sentences that end each stretch of about `tokens` tokens within a document."""
        origins = self.document_starts
        starts, stops = self.sentence_offsets[:-1] - origins, self.sentence_offsets[1:] - origins
        return np.flatnonzero(starts // tokens != stops // tokens)


def _read_symbols(paths: Sequence[Path]) -> tuple[SymbolTable, Ints, list[int], list[int]]:
    """The texts as spelled, `EPSILON` ending each sentence; and how many sentences end each document and each text."""
    symbols, file, block = SymbolTable(), _TokenFile(), array("i")
    del symbols["<eps>"]  # one in the text is not the end of a sentence
    sentences, document_ends, text_ends, token_offsets = 0, [], [], [0]
    for path in paths:
        for words in _sentences(path):
            if not words:
                document_ends.append(sentences)
                continue
            block.extend(map(symbols.__getitem__, words))
            block.append(EPSILON)
            sentences += 1
            if len(block) > _BLOCK_TOKENS:
                file.append(np.array(block))
                del block[:]
                if len(symbols) > MAX_SPELLINGS:
                    raise InputError(f"has over {MAX_SPELLINGS:,} distinct words; normalise the text first", path)
        text_ends.append(sentences)
        token_offsets.append(file.size + len(block))
    file.append(np.array(block))
    spelled = file.finish()
    for path, own in zip(paths, np.split(spelled, token_offsets[1:-1]), strict=True):
        if not len(own):
            raise InputError("is empty; give text with one sentence on each line", path)
        if not path.is_dir() and _starts_with_keys(own[:_BLOCK_TOKENS], symbols):
            raise InputError("seems to start each line with a key; give its data directory, or cut the keys off", path)
    return symbols, spelled, [*document_ends, *text_ends], text_ends


def _starts_with_keys(spelled: Ints, symbols: SymbolTable) -> bool:
    """Whether each line's first word is found nowhere else, and has a digit as most other words do not."""
    starts = np.flatnonzero(np.roll(spelled, 1) == EPSILON)
    if len(starts) < _MIN_LINES_TO_JUDGE or np.bincount(spelled)[spelled[starts]].max() > 1:
        return False
    has_digit = np.array([any(map(str.isdigit, word)) for word in symbols.words])[spelled]
    return bool(has_digit[starts].all() and np.delete(has_digit, starts).mean() < 0.25)


def _choose_vocabulary(spellings: list[str], counts: Ints, words: list[str] | None, path: str | Path) -> Vocabulary:
    if words is None:
        written_unknowns = counts[list(map(is_unknown_symbol, spellings))].sum()
        min_count = 1 if written_unknowns > _PREPARED_TEXT_UNKNOWN_RATE * counts.sum() else 2
        words = [spellings[index] for index in np.flatnonzero(counts >= min_count)]
    words = [word for word in dict.fromkeys(words) if not is_marker(word) and not is_unknown_symbol(word)]
    if not words:
        raise InputError("has no word that occurs twice; give more text, one sentence on each line", path)
    if len(words) > MAX_VOCABULARY:
        raise InputError(f"has over {MAX_VOCABULARY:,} distinct words; choose some with --vocabulary", path)
    draft = Vocabulary([*RESERVED_WORDS, *words])
    ids = draft.encode(spellings)
    totals = np.bincount(ids[ids != SKIPPED], counts[ids != SKIPPED], len(draft))
    # A decoder's word list has `!SIL` and the like. Unseen in the text, they would be charged as very rare words.
    bare = Vocabulary(RESERVED_WORDS)
    kept = [id_ for id_ in range(UNKNOWN + 1, len(draft)) if totals[id_] or bare.id_of(draft.words[id_]) != SKIPPED]
    return Vocabulary([*RESERVED_WORDS, *(draft.words[id_] for id_ in sorted(kept, key=lambda id_: -totals[id_]))])
