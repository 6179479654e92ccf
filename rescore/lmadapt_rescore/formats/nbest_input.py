"""Whatever a user gives as n-best lists."""

from pathlib import Path

from lmadapt_rescore.errors import InputError
from lmadapt_rescore.formats import espnet, kaldi_nbest, nemo
from lmadapt_rescore.nbest.collection import NBestLists
from lmadapt_rescore.symbols import SymbolTable


def read_nbest(source: str | Path, manifest: nemo.Manifest | None = None, beam_size: int | None = None) -> NBestLists:
    """Read Kaldi's archives, an ESPnet folder, or NeMo's beams (which need a `manifest` or a `beam_size`)."""
    path, symbols = Path(source), SymbolTable()
    if folders := kaldi_nbest.archive_folders(path):
        return NBestLists(
            (one for folder in folders for one in kaldi_nbest.read_archives(folder, symbols)), symbols, path
        )
    if folders := espnet.job_folders(path):
        lists = (one for folder in folders for one in espnet.read_job(folder, symbols))
        return NBestLists(lists, symbols, path, end_to_end=True)
    if path.is_dir():
        raise InputError("holds no words_text, archives.JOB or 1best_recog; give a folder of n-best lists", path)
    if not path.exists() and str(path) != "-":
        raise InputError("does not exist; check the path", path)
    keys = manifest.keys if manifest else None
    return NBestLists(nemo.read_beams(path, symbols, keys, beam_size), symbols, path, end_to_end=True)
