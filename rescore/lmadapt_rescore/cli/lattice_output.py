"""How `lattice` and `nbest` write lattices."""

from argparse import Namespace
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from lmadapt_rescore.command import note
from lmadapt_rescore.errors import InputError, quoted
from lmadapt_rescore.formats.lattice_archives import archive_writer, parse_destination
from lmadapt_rescore.formats.lattice_input import LatticeInput
from lmadapt_rescore.lattices.lattice import Lattice
from lmadapt_rescore.lattices.old_lm import OldLm


def files(arguments: Namespace, source: LatticeInput) -> list[str]:
    """What `write` puts in the output folder."""
    return ["words.txt"] * source.is_slf + ([] if arguments.write_lattices else ["lat.*.gz", "num_jobs"])


def check_destination(arguments: Namespace, inputs: Collection[Path]) -> None:
    if not arguments.write_lattices:
        return
    _, *targets = parse_destination(arguments.write_lattices)
    if "-" in targets and arguments.ref:
        raise InputError("lattices and WERs cannot share standard output; drop --ref or write the lattices to a file")
    if clash := {Path(target).resolve() for target in targets if target} & {path.resolve() for path in inputs}:
        raise InputError("would be overwritten, and is an input of this run; write the lattices elsewhere", clash.pop())


def write(folder: Path, arguments: Namespace, source: LatticeInput, lattices: Iterable[Lattice]) -> None:
    """To `--write-lattices`, or else to an archive in `folder` for each of the input's."""
    if source.is_slf:
        lines = (f"{word} {id_}\n" for id_, word in enumerate(source.symbols.words) if word)
        (folder / "words.txt").write_text("".join(lines), encoding="utf-8")
    counts = {arguments.write_lattices: len(source.jobs)}
    if not arguments.write_lattices:
        sizes = Counter(source.jobs)
        counts = {folder / f"lat.{job}.gz": sizes[job] for job in range(1, source.job_count + 1)}
        (folder / "num_jobs").write_text(f"{source.job_count}\n")
    remaining = iter(lattices)
    for destination, count in counts.items():
        with archive_writer(destination, not arguments.non_compact) as add:
            for lattice in islice(remaining, count):
                add(replace(lattice, alignments=lattice.alignments[:0]) if arguments.drop_alignments else lattice)


def old_lm_details(old_lm: OldLm) -> dict[str, Any]:
    """Say which lattices have words that the old LM lacks, and return that part of the report."""
    if keys := old_lm.keys_with_unknown_words:
        note(f"{len(keys):,} lattices have words that the old LM lacks, the first being {quoted(keys[0])}.")
    return {"utterances_outside_old_lm": keys}
