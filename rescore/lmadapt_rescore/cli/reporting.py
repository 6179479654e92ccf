"""What `nbest` and `lattice` write and print when they are done."""

import glob
import re
from argparse import Namespace
from collections.abc import Collection, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from lmadapt_rescore.cli.loading import note_missing_context
from lmadapt_rescore.cli.wer import note_unmatched
from lmadapt_rescore.command import note
from lmadapt_rescore.errors import quoted
from lmadapt_rescore.formats.data_directory import Recordings, Transcripts, write_transcripts, write_trn
from lmadapt_rescore.formats.html_report import write_html_report
from lmadapt_rescore.formats.kaldi_nbest import ARCHIVE_FILES
from lmadapt_rescore.formats.specifiers import parse_specifier
from lmadapt_rescore.metrics import References
from lmadapt_rescore.mixtures.ensemble import LanguageModel
from lmadapt_rescore.outputs import write_json
from lmadapt_rescore.scoring.model import ExportedModel
from lmadapt_rescore.tuning.weights import Weights


def report_files(arguments: Namespace) -> list[str]:
    return ["text", "report.json", *["hyp.trn"] * arguments.trn, *["report.html"] * arguments.html]


def input_paths(arguments: Namespace) -> list[Path]:
    """Every file or folder that the command line names, but for the output."""
    given = {name: value for name, value in vars(arguments).items() if name != "out" and value}
    paths = [Path(value) for name, value in given.items() if isinstance(value, Path) or name in ("input", "weights")]
    if specifier := parse_specifier(arguments.input):  # any word of a command may be a file, or a pattern for some
        names = re.split(r"""[\s|<;'"]+""", specifier.target)
        return paths + [Path(found) for name in names for found in glob.glob(name)]  # noqa: PTH207 (may be absolute)
    return paths + [Path(arguments.input, name) for name in ARCHIVE_FILES]


def write_report(
    folder: Path,
    arguments: Namespace,
    lms: Sequence[LanguageModel],
    weights: Weights,
    stages: dict[str, Transcripts],
    recordings: Recordings,
    references: References | None,
    empty: Collection[str],
    details: dict[str, Any],
) -> None:
    """Write the text and `report.json`, and print the WERs.

    `stages` has the transcripts "before" and "after", and may have "oracle". `empty` lists the utterances that had
    no hypothesis, and `details` goes into the report as it is.
    """
    before, after = stages["before"], stages["after"]
    write_transcripts(folder / "text", after)
    if arguments.trn:
        write_trn(folder / "hyp.trn", after)
    neural = [lm for lm in lms if isinstance(lm, ExportedModel)]
    report = {
        "utterances": len(after),
        "changed_utterances": sum(before[key] != words for key, words in after.items()),
        "empty_utterances": list(empty),
        **details,
        "context": arguments.context if recordings.source else "none",
        "normalize": "exact" if all(model.exact for model in neural) else "none",
        "decision": "mbr" if arguments.mbr else "best",
        "device": neural[0].device.name if neural else "cpu",
        "weights": asdict(weights),
    }
    errors = {}
    if references:
        report["missing_utterances"] = note_unmatched(references, after, arguments.mode)
        errors = {stage: references.score(transcripts) for stage, transcripts in stages.items()}
        report["wer"] = {stage: counted.summary() for stage, counted in errors.items()}
    write_json(folder / "report.json", report)
    if arguments.html:
        write_html_report(folder / "report.html", before, after, recordings, references)

    note_missing_context(arguments, lms)
    if empty:
        note(f"{len(empty):,} utterances had no hypothesis, the first being {quoted(next(iter(empty)))}.")
    note(f"Rescoring changed {report['changed_utterances']:,} of {len(after):,} utterances; see {arguments.out}/text.")
    for stage, counted in errors.items():
        print(f"{stage:<6} {counted}")
