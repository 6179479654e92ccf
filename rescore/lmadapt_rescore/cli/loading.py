"""What the options of `options.py` name, read from disk."""

from argparse import Namespace
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from lmadapt_rescore.command import note
from lmadapt_rescore.errors import InputError, quoted
from lmadapt_rescore.formats.data_directory import Recordings, read_transcripts
from lmadapt_rescore.formats.kaldi_nbest import archive_folders
from lmadapt_rescore.formats.lattice_input import LatticeInput, holds_lattices
from lmadapt_rescore.formats.nbest_input import read_nbest
from lmadapt_rescore.formats.nemo import Manifest, read_manifest
from lmadapt_rescore.lattices.collection import DrawnLists
from lmadapt_rescore.lattices.old_lm import OldLm
from lmadapt_rescore.metrics import References
from lmadapt_rescore.mixtures.ensemble import LanguageModel
from lmadapt_rescore.mixtures.mixture import FIRST_PASS
from lmadapt_rescore.nbest.collection import NBestLists
from lmadapt_rescore.ngram.reading import read_ngram
from lmadapt_rescore.scoring.model import ExportedModel
from lmadapt_rescore.symbols import SymbolTable
from lmadapt_rescore.text import read_word_list
from lmadapt_rescore.tuning.weights import Weights


def load_model(arguments: Namespace) -> ExportedModel:
    return ExportedModel(arguments.model, arguments.device, arguments.threads, arguments.normalize == "exact")


def load_lm(arguments: Namespace, path: Path, symbols: SymbolTable) -> LanguageModel:
    """An exported model's folder, or an n-gram's file. Kaldi's formats go by the words.txt beside them, or --words."""
    if path.is_dir() or not path.exists():
        return ExportedModel(path, arguments.device, arguments.threads, arguments.normalize == "exact")
    beside = path.with_name("words.txt")
    return read_ngram(path, symbols, words=beside if beside.exists() else arguments.words or beside)


def load_lms(arguments: Namespace, weights: Weights, symbols: SymbolTable) -> list[LanguageModel]:
    """Those of the weights' mixture. The command's own LM takes the place of the first, if it is none of them."""
    paths = [Path(name) for name in weights.mixture.lms if name != FIRST_PASS] if weights.mixture else []
    if arguments.model.resolve() not in map(Path.resolve, paths):
        if paths:
            note(f"{arguments.model} takes the place of {quoted(str(paths[0]), 200)} in the mixture.")
        paths[:1] = [arguments.model]
    for path in paths:
        if path != arguments.model and not path.exists():
            raise InputError(
                f"mixes in {quoted(str(path), 200)}, which is not there; correct the path", arguments.weights
            )
    return [load_lm(arguments, path, symbols) for path in paths]


def load_ignored(arguments: Namespace) -> list[str]:
    return read_word_list(arguments.ignore_words) if arguments.ignore_words else []


def load_lattice_input(arguments: Namespace) -> LatticeInput:
    """An LM weight that the lattices state also becomes the default of `--lm-weight`."""
    source = LatticeInput(arguments.input, arguments.words)
    if getattr(arguments, "weights", None) in (None, "auto"):
        arguments.lm_weight = getattr(arguments, "lm_weight", None) or source.lm_weight
    return source


def load_old_lm(arguments: Namespace, source: LatticeInput) -> OldLm:
    if not arguments.old_lm:
        if not source.is_slf:
            raise InputError(
                "has the first pass's LM in its costs; give that G.fst, G.carpa or ARPA file as --old-lm", source.name
            )
        return OldLm(None)
    backoff = _old_lm_backoff(arguments)
    # Without --words, the ids of SLF's words are our own, and would be nonsense in a G.fst.
    return OldLm(read_ngram(arguments.old_lm, source.symbols, backoff, None if arguments.words else SymbolTable()))


def _old_lm_backoff(arguments: Namespace) -> str:
    return arguments.old_lm_backoff or ("failure" if ".carpa" in arguments.old_lm.suffixes else arguments.usual_backoff)


def reads_lattices(arguments: Namespace) -> bool:
    """Kaldi's n-best scripts leave both lists and lattices in a folder. The lists are meant, unless options say not."""
    asked, has_lists = bool(arguments.words or arguments.old_lm), bool(archive_folders(Path(arguments.input)))
    return (asked or not has_lists) if holds_lattices(arguments.input) else (asked and not has_lists)


def _load_manifest(arguments: Namespace) -> Manifest | None:
    """It serves the lists and the references, and may be a pipe, so it is read once."""
    if "manifest_content" not in arguments:
        path = getattr(arguments, "manifest", None)
        arguments.manifest_content = read_manifest(path) if path else None
    return arguments.manifest_content


def load_lists(arguments: Namespace, lattices: LatticeInput | None = None, keep_paths: bool = False) -> NBestLists:
    """`lattices` are the input's, if the caller has opened them already."""
    if not reads_lattices(arguments):
        lists = read_nbest(arguments.input, _load_manifest(arguments), arguments.beam_size)
        if arguments.old_lm:
            words = arguments.words or arguments.old_lm.with_name("words.txt")
            lists.old_ngram = read_ngram(arguments.old_lm, lists.symbols, _old_lm_backoff(arguments), words)
        return lists
    source = lattices or load_lattice_input(arguments)
    return DrawnLists(source, load_old_lm(arguments, source), load_weights(arguments), arguments.n, keep_paths)


def load_recordings(arguments: Namespace) -> Recordings:
    recordings = _load_placements(arguments)
    if not arguments.context_text:
        return recordings
    if not recordings.source:
        raise InputError("--context-text needs --segments or --utt2spk as well")
    return replace(recordings, context_text=read_transcripts(arguments.context_text))


def _load_placements(arguments: Namespace) -> Recordings:
    if arguments.segments:
        return Recordings.from_segments(arguments.segments, arguments.reco2file_and_channel)
    if arguments.reco2file_and_channel:
        raise InputError("--reco2file-and-channel needs --segments as well")
    return Recordings.from_utt2spk(arguments.utt2spk) if arguments.utt2spk else Recordings({})


def note_missing_context(arguments: Namespace, lms: Sequence[LanguageModel]) -> None:
    reads_context = arguments.context != "none" and any(isinstance(lm, ExportedModel) for lm in lms)
    if reads_context and not arguments.segments and not arguments.utt2spk:
        note("Each utterance was scored alone. Give --segments or --utt2spk to adapt to each recording.")


def load_references(arguments: Namespace, ignored: Collection[str]) -> References | None:
    if arguments.ref:
        return References.read(arguments.ref, ignored)
    if (manifest := _load_manifest(arguments)) and any(manifest.references.values()):
        return References(manifest.references, arguments.manifest, ignored)
    return None


def load_weights(arguments: Namespace, end_to_end: bool = False) -> Weights:
    given = (arguments.nn_weight, arguments.lm_weight, arguments.word_penalty)
    if arguments.weights == "auto" and arguments.nn_weight is not None:
        raise InputError("--weights auto finds the neural weight; drop --nn-weight")
    if arguments.weights in (None, "auto"):
        return Weights.default(end_to_end, *given)
    if any(value is not None for value in given):
        raise InputError("give either --weights or --nn-weight, --lm-weight and --word-penalty, not both")
    return Weights.read(arguments.weights)
