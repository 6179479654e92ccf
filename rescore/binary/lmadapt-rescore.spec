# PyInstaller's recipe, which `make binary` runs. After `--`, it takes "cpu" or "gpu".
# It makes a folder: a single file would have to unpack itself at every start.
import sys
from pathlib import Path

from PyInstaller.utils.hooks import copy_metadata

(device,) = sys.argv[1:]
here = Path(SPECPATH)
analysis = Analysis(
    [here / "start.py"],
    pathex=[here.parent],
    datas=copy_metadata("keras-lmadapt", recursive=True),  # for the licences
    excludes=[
        *("tensorflow", "keras", "sklearn", "onnx", "matplotlib", "pandas", "IPython", "PIL", "tkinter", "rich"),
        *("pytest", "setuptools", "mypy", "psutil", "yaml", "requests", "ssl", "readline", "curses"),
        *("scipy.stats", "scipy.interpolate", "scipy.integrate"),
    ],
)
# The first is the C library, which the Python module does not use. The CUDA toolkit's own come from the system.
unwanted = ["libonnxruntime.so", "tensorrt", "libcu", "libnv", *["providers_cuda"] * (device == "cpu")]
binaries = [entry for entry in analysis.binaries if not any(part in Path(entry[0]).name for part in unwanted)]
datas = [entry for entry in analysis.datas if not any(part in Path(entry[0]).name for part in unwanted)]
program = EXE(PYZ(analysis.pure), analysis.scripts, exclude_binaries=True, name="lmadapt-rescore")
COLLECT(program, binaries, datas, name=f"lmadapt-rescore-{device}")
