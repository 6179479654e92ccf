"""Print the word error rate, or compare two.

Files have lines of `key words…`. Letter case is ignored. With HYP2, also prints the difference, its 95% bootstrap
interval, and the p-value of a matched-pair test.

example:
  lmadapt-rescore wer test/text first-pass/text rescored/text
"""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from lmadapt_rescore.cli import options
from lmadapt_rescore.command import note
from lmadapt_rescore.errors import quoted

if TYPE_CHECKING:
    from lmadapt_rescore.metrics import References


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("ref", type=Path, metavar="REF")
    parser.add_argument("hyp", type=Path, metavar="HYP")
    parser.add_argument("hyp2", type=Path, metavar="HYP2", nargs="?")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--case-sensitive", action="store_true", help="as Kaldi's compute-wer is")
    options.add_mode_option(parser)
    options.add_ignore_option(parser)


def note_unmatched(references: References, keys: Collection[str], mode: str) -> list[str]:
    """Say which utterances only one side has, and apply `--mode`. Returns the references with no hypothesis."""
    missing = references.missing_from(keys)
    if extra := [key for key in keys if key not in references]:
        note(f"{len(extra):,} utterances have no reference and are left out, the first being {quoted(extra[0])}.")
    if mode == "present":
        references.keep_only(keys)
    elif missing:
        which = f"{len(missing):,} references have no hypothesis, the first being {quoted(missing[0])}."
        note(f"{which} Their words count as deleted; `--mode present` leaves them out.")
    return missing


def run(arguments: Namespace) -> None:
    from lmadapt_rescore.formats.data_directory import read_transcripts
    from lmadapt_rescore.metrics import References, compare
    from lmadapt_rescore.text import read_word_list

    ignored = read_word_list(arguments.ignore_words) if arguments.ignore_words else []
    references = References.read(arguments.ref, ignored, arguments.case_sensitive)
    systems = [read_transcripts(path) for path in (arguments.hyp, arguments.hyp2) if path]
    known = set(references.keys)
    for hypotheses in systems:
        # Both systems are scored on the same utterances, so one's gaps are not the other's surplus.
        note_unmatched(references, [key for key in hypotheses if key in references or key not in known], arguments.mode)
    counts = [references.score(hypotheses) for hypotheses in systems]
    result, lines = counts[0].summary(), list(map(str, counts))
    if arguments.hyp2:
        change = compare(*counts)
        result |= {"second": counts[1].summary(), "comparison": asdict(change)}
        lines.append(str(change))
    print(json.dumps(result) if arguments.json else "\n".join(lines))
