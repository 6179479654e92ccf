"""Options that several commands take. Nothing heavy is imported here, so that `--help` is quick."""

import re
from argparse import ArgumentParser, ArgumentTypeError, _ActionsContainer
from pathlib import Path

from lmadapt_rescore.command import number

NEW_LM = "the folder that lmadapt-export wrote, or an n-gram: an ARPA file, a G.fst or a G.carpa"
LATTICE_INPUTS = "a decode directory, a Kaldi archive or ark:/scp: specifier, or an SLF file or a folder of them"


def _job(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch("([0-9]{1,5})/([0-9]{1,5})", text)) or not 1 <= int(found[1]) <= int(found[2]):
        raise ArgumentTypeError(f"{text} is not J/N, such as 3/16, with J from 1 to N")
    return int(found[1]), int(found[2])


def add_model_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("running the model")
    group.add_argument(
        "--normalize",
        choices=("exact", "none"),
        default="none",
        help="exact: true probabilities, many times slower; none (default): a self-normalised model's raw scores",
    )
    group.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto", help="default: auto")
    group.add_argument("--threads", type=number(int, 1, 1024), metavar="N", help="default: one for each usable CPU")
    add_ignore_option(parser)


def add_ignore_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--ignore-words", type=Path, metavar="F", help="words, one a line, that are not scored, context, or errors"
    )


def add_context_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("context")
    sharing = group.add_mutually_exclusive_group()
    sharing.add_argument("--segments", type=Path, metavar="F", help="share context within a recording, in time order")
    sharing.add_argument("--utt2spk", type=Path, metavar="F", help="share context within a speaker, in key order")
    group.add_argument(
        "--reco2file-and-channel",
        type=Path,
        metavar="F",
        help="share it between the sides of a call (default: the file of that name beside --segments)",
    )
    group.add_argument(
        "--context",
        choices=("first-pass", "rescored", "none"),
        default="first-pass",
        help="the first-pass text of all other utterances (default), or causally the rescored text of earlier ones",
    )
    group.add_argument(
        "--context-text",
        type=Path,
        metavar="F",
        help="`key words…` of the recordings' utterances that are not in INPUT",
    )


def add_mode_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--mode",
        choices=("all", "present"),
        default="all",
        help="a reference with no hypothesis counts as deleted (all, the default) or is left out (present)",
    )


def add_rescoring_options(parser: ArgumentParser) -> None:
    """Those of `nbest` and `lattice` alike."""
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder to write")
    parser.add_argument("--ref", type=Path, metavar="TEXT", help="references; adds the WER before and after")
    add_mode_option(parser)
    parser.add_argument(
        "--job", type=_job, metavar="J/N", help="do share J of N of the recordings; the last job to finish writes DIR"
    )
    parser.add_argument("--mbr", action="store_true", help="choose by minimum Bayes risk, not by lowest cost")
    parser.add_argument("--trn", action="store_true", help="also write hyp.trn, for sclite")
    parser.add_argument("--html", action="store_true", help="also write report.html, with the changed words marked")
    group = parser.add_argument_group(
        "weights", "cost = acoustic / LMWT + graph + W * (neural - old LM) + P * words; the defaults suit most systems"
    )
    group.add_argument(
        "--weights", metavar="WEIGHTS", help="a file from `tune`, or auto to tune W on INPUT without transcripts"
    )
    group.add_argument("--nn-weight", type=number(float, 0), metavar="W")
    group.add_argument("--lm-weight", type=number(float, 1e-6), metavar="LMWT")
    group.add_argument("--word-penalty", type=number(float), metavar="P")
    add_context_options(parser)
    add_model_options(parser)


def add_list_input(parser: ArgumentParser) -> None:
    parser.add_argument(
        "input",
        metavar="INPUT",
        help=f"Kaldi n-best archives, an ESPnet folder, NeMo's beams, or lattices: {LATTICE_INPUTS}",
    )
    add_lattice_options(parser, "epsilon").add_argument(
        "--n", type=number(int, 1, 100_000), default=100, help="hypotheses to draw from each (default: %(default)s)"
    )
    group = parser.add_argument_group("NeMo beams")
    group.add_argument(
        "--manifest", type=Path, metavar="F", help="gives the keys, and the references unless --ref does"
    )
    group.add_argument("--beam-size", type=number(int, 1), metavar="N", help="rows for each utterance")


def add_words_option(parser: _ActionsContainer) -> None:
    parser.add_argument("--words", type=Path, metavar="WORDS", help="the decoding graph's words.txt")


def add_lattice_options(parser: ArgumentParser, backoff: str) -> _ActionsContainer:
    group = parser.add_argument_group("reading lattices")
    add_words_option(group)
    group.add_argument(
        "--old-lm", type=Path, metavar="LM", help="the first pass's G.fst, G.carpa or ARPA file; for SLF, by default l="
    )
    group.add_argument(
        "--old-lm-backoff",
        choices=("epsilon", "failure"),
        help="back off wherever that is cheaper, as a decoder does, or only where an n-gram is absent"
        f" (default: {backoff}{', but failure for G.carpa' * (backoff != 'failure')})",
    )
    parser.set_defaults(usual_backoff=backoff)
    return group


def add_lattice_output(parser: ArgumentParser, when: str) -> _ActionsContainer:
    group = parser.add_argument_group("writing lattices")
    group.add_argument("--write-lattices", metavar="DEST", help=f"a file or a specifier such as ark,t:-, {when}")
    group.add_argument("--drop-alignments", action="store_true", help="leave out the transition ids")
    group.add_argument("--non-compact", action="store_true", help="write Kaldi's Lattice kind, not CompactLattice")
    return group
