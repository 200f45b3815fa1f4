"""`python -m whyoom`, for when pip's scripts are not on the PATH."""

import os
import signal
import sys

from . import PROGRAM

# Python ignores these, and the job would inherit that.
for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(ignored, signal.SIG_DFL)
os.execv(PROGRAM, ["whyoom", *sys.argv[1:]])
