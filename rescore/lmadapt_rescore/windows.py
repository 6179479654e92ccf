"""The words that a topic vector is made from. Training and rescoring must agree on them exactly."""

import numpy as np

from lmadapt_rescore.arrays import Ints
from lmadapt_rescore.vocabulary import BOUNDARY


class Windows:
    """Looks up the last `size` words before positions of a stream of tokens. Sentence boundaries are not words."""

    def __init__(self, tokens: Ints, size: int) -> None:
        is_word = tokens != BOUNDARY
        self._words = np.concatenate([[BOUNDARY], tokens[is_word]], dtype=np.int32)
        self._words_before = np.concatenate([[0], np.cumsum(is_word)])
        self._size = size

    def between(self, starts: Ints, stops: Ints) -> Ints:
        """A row for each `tokens[start:stop]`: its last words, oldest first, padded on the left with `BOUNDARY`."""
        places = self._words_before[stops, None] + np.arange(1 - self._size, 1)
        return self._words[places * (places > self._words_before[starts, None])]
