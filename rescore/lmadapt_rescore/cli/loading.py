"""What the options of `options.py` name, read from disk."""

from argparse import Namespace
from collections.abc import Collection

from lmadapt_rescore.command import note
from lmadapt_rescore.errors import InputError
from lmadapt_rescore.formats.data_directory import Recordings
from lmadapt_rescore.formats.nbest_input import read_nbest
from lmadapt_rescore.formats.nemo import read_manifest
from lmadapt_rescore.metrics import References
from lmadapt_rescore.nbest.collection import NBestLists
from lmadapt_rescore.scoring.model import ExportedModel
from lmadapt_rescore.text import read_word_list
from lmadapt_rescore.tuning.weights import Weights


def load_model(arguments: Namespace) -> ExportedModel:
    return ExportedModel(arguments.model, arguments.device, arguments.threads, arguments.normalize == "exact")


def load_ignored(arguments: Namespace) -> list[str]:
    return read_word_list(arguments.ignore_words) if arguments.ignore_words else []


def load_lists(arguments: Namespace) -> NBestLists:
    return read_nbest(arguments.input, arguments.manifest, arguments.beam_size)


def load_recordings(arguments: Namespace) -> Recordings:
    if arguments.segments:
        return Recordings.from_segments(arguments.segments, arguments.reco2file_and_channel)
    if arguments.reco2file_and_channel:
        raise InputError("--reco2file-and-channel needs --segments as well")
    return Recordings.from_utt2spk(arguments.utt2spk) if arguments.utt2spk else Recordings({})


def note_missing_context(arguments: Namespace) -> None:
    if not arguments.segments and not arguments.utt2spk and arguments.context != "none":
        note("Each utterance was scored alone. Give --segments or --utt2spk to adapt to each recording.")


def load_references(arguments: Namespace, ignored: Collection[str]) -> References | None:
    if arguments.ref:
        return References.read(arguments.ref, ignored)
    if getattr(arguments, "manifest", None) and any((transcripts := read_manifest(arguments.manifest)[1]).values()):
        return References(transcripts, arguments.manifest, ignored)
    return None


def load_weights(arguments: Namespace, end_to_end: bool = False) -> Weights:
    given = (arguments.nn_weight, arguments.lm_weight, arguments.word_penalty)
    if not arguments.weights:
        return Weights.default(end_to_end, *given)
    if any(value is not None for value in given):
        raise InputError("give either --weights or --nn-weight, --lm-weight and --word-penalty, not both")
    return Weights.read(arguments.weights)
