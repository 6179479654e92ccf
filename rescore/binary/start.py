"""What the standalone binary runs."""

import os
import sys

from lmadapt_rescore.cli import main

# The launcher puts the bundled libraries first. The Kaldi programs of a pipe must find their own.
os.environ["LD_LIBRARY_PATH"] = os.environ.pop("LD_LIBRARY_PATH_ORIG", "")
if not os.environ["LD_LIBRARY_PATH"]:
    del os.environ["LD_LIBRARY_PATH"]
sys.exit(main())
