"""A small interpolated Kneser-Ney trigram, so that the benchmarks need no LM toolkit."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

ORDER = 3
Ngram = tuple[str, ...]


def write_trigram(sentences: Sequence[Sequence[str]], path: Path, discount: float = 0.8) -> None:
    """Write an ARPA file. `<unk>` gets what discounting takes from the unigrams."""
    counts: list[Counter[Ngram]] = [Counter() for _ in range(ORDER)]
    for sentence in sentences:
        words = ("<s>", *sentence, "</s>")
        for end in range(2, len(words) + 1):
            ngram = words[max(0, end - ORDER) : end]
            counts[len(ngram) - 1][ngram] += 1
    for n in range(ORDER - 1, 0, -1):
        counts[n - 1].update(ngram[1:] for ngram in counts[n])

    probabilities: dict[Ngram, float] = {}
    backoffs: dict[Ngram, float] = {}
    for order_counts in counts:
        totals: Counter[Ngram] = Counter()
        for ngram, count in order_counts.items():
            totals[ngram[:-1]] += count
        for history, types in Counter(ngram[:-1] for ngram in order_counts).items():
            backoffs[history] = discount * types / totals[history]
        for ngram, count in order_counts.items():
            shorter = probabilities.get(ngram[1:], 0.0)
            probabilities[ngram] = (count - discount) / totals[ngram[:-1]] + backoffs[ngram[:-1]] * shorter
    probabilities |= {("<unk>",): probabilities.get(("<unk>",), 0.0) + backoffs[()], ("<s>",): 1e-99}

    sections = [[ngram for ngram in probabilities if len(ngram) == n] for n in range(1, ORDER + 1)]
    lines = ["\\data\\", *(f"ngram {n}={len(ngrams)}" for n, ngrams in enumerate(sections, 1))]
    for n, ngrams in enumerate(sections, 1):
        lines.append(f"\n\\{n}-grams:")
        for ngram in ngrams:
            backoff = f"\t{math.log10(backoffs[ngram]):.5f}" if ngram in backoffs else ""
            lines.append(f"{math.log10(probabilities[ngram]):.5f}\t{' '.join(ngram)}{backoff}")
    path.write_text("\n".join([*lines, "\n\\end\\\n"]), encoding="utf-8")
