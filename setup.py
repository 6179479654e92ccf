from pathlib import Path

from setuptools import find_packages, setup

# onnxruntime-gpu also runs on a CPU, but has wheels for these platforms only.
HAS_GPU_WHEEL = (
    '(sys_platform == "linux" and platform_machine == "x86_64")'
    ' or (sys_platform == "win32" and platform_machine == "AMD64")'
)
LACKS_GPU_WHEEL = (
    '(sys_platform != "linux" or platform_machine != "x86_64")'
    ' and (sys_platform != "win32" or platform_machine != "AMD64")'
)

setup(
    name="keras-lmadapt",
    version="0.1.0",
    description="Topic-adapted LSTM language models, and a fast rescorer for Kaldi n-best lists and lattices",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license_expression="MIT",
    python_requires=">=3.11",
    packages=find_packages(include=["keras_lmadapt*"]) + find_packages("export") + find_packages("rescore"),
    package_dir={
        "keras_lmadapt": "keras_lmadapt",
        "lmadapt_export": "export/lmadapt_export",
        "lmadapt_rescore": "rescore/lmadapt_rescore",
    },
    install_requires=[
        "numpy>=2",
        f"onnxruntime-gpu>=1.22; {HAS_GPU_WHEEL}",
        f"onnxruntime>=1.22; {LACKS_GPU_WHEEL}",
        "filelock>=3.13",
        "isal>=1.7",
        "kaldialign>=0.12",
        "rapidfuzz>=3",
        "scipy>=1.13",
        "tqdm>=4.66",
    ],
    extras_require={
        "train": ["tensorflow>=2.22", "keras>=3.16", "scikit-learn>=1.9", "tf2onnx>=1.17", "onnx>=1.17"],
        "plot": ["matplotlib>=3.8"],
        "dev": ["pytest", "pytest-xdist", "setuptools>=77", "ruff", "mypy", "types-tqdm", "pyinstaller"],
    },
    scripts=sorted(f"rescore/{path.name}" for path in Path(__file__).with_name("rescore").glob("*.sh")),
    entry_points={
        "console_scripts": [
            "lmadapt = keras_lmadapt.cli:main",
            "lmadapt-export = lmadapt_export.cli:main",
            "lmadapt-rescore = lmadapt_rescore.cli:main",
        ]
    },
)
