"""What the accuracy benchmarks share: tuning on a dev set, and rescoring a test set, through the commands.

A set is a folder with `text`, `segments` or `utt2spk`, and `nbest/` or an ESPnet `nbest.tar.gz`.
"""

import json
import tarfile
import tempfile
from pathlib import Path

from harness import timed


class Trial:
    def __init__(self, dev: Path, test: Path, work: Path) -> None:
        self.work, self.references = work, test / "text"
        self.dev, self.test = self._arguments(dev), self._arguments(test)

    def _arguments(self, folder: Path) -> list[str | Path]:
        lists = folder / "nbest"
        if not lists.exists():
            with tarfile.open(folder / "nbest.tar.gz") as archive:
                archive.extractall(self.work, filter="data")
            lists = self.work / folder.name
        grouping = "segments" if (folder / "segments").exists() else "utt2spk"
        return [lists, "--ref", folder / "text", f"--{grouping}", folder / grouping]

    def tuned(self, model: Path, *options: str) -> tuple[str, Path]:
        """The options that apply the dev set's best weights."""
        weights = Path(tempfile.mkdtemp(dir=self.work), "weights")
        found = timed(["lmadapt-rescore", "tune", *self.dev, "--model", model, "--out", weights, *options])
        print(model.name, *options, found.output.splitlines()[0], flush=True)
        return "--weights", weights

    def rescored(self, model: Path, *options: str | Path, grouped: bool = True) -> Path:
        out = Path(tempfile.mkdtemp(dir=self.work))
        timed(["lmadapt-rescore", "nbest", model, *self.test[: None if grouped else -2], "--out", out, *options])
        return out

    def compared(self, baseline: Path, out: Path) -> list[str]:
        """The WER of `out`, and its difference from the baseline's, with a 95% interval."""
        command = ["lmadapt-rescore", "wer", self.references, baseline / "text", out / "text", "--json"]
        result = json.loads(timed(command).output)
        change = "{difference:+.2f} ({low:+.2f} to {high:+.2f})".format_map(result["comparison"])
        return [f"{result['second']['wer']:.2f}", "" if out == baseline else change]
