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
    python_requires=">=3.14",
    packages=find_packages(include=["keras_lmadapt*"]) + find_packages("export") + find_packages("rescore"),
    package_dir={
        "keras_lmadapt": "keras_lmadapt",
        "lmadapt_export": "export/lmadapt_export",
        "lmadapt_rescore": "rescore/lmadapt_rescore",
    },
    install_requires=[
        "numpy>=2.5",
        f"onnxruntime-gpu>=1.32; {HAS_GPU_WHEEL}",
        f"onnxruntime>=1.32; {LACKS_GPU_WHEEL}",
        "filelock>=4.7",
        "isal>=1.9",
        "kaldialign>=0.12",
        "rapidfuzz>=4.1",
        "scipy>=1.18",
        "tqdm>=4.70",
    ],
    extras_require={
        "train": [
            "tensorflow>=2.22",
            "numpy<2.6",  # TensorFlow 2.22 fails to import under 2.6
            "keras>=3.16",
            "scikit-learn>=1.10",
            "tf2onnx>=1.18",
            "onnx>=1.24",
        ],
        "plot": ["matplotlib>=3.11"],
        "dev": ["pytest", "pytest-xdist", "setuptools>=84", "ruff", "mypy", "types-tqdm", "pyinstaller"],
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
