"""Notes what a simulated job does. The last run of an answer is made without this."""

import os
import sys

from . import libraries, pytorch
from .notes import OnImport, note, note_configuration


def begin() -> None:
    note("python", executable=sys.executable)
    only_calls = "WHYOOM_SIM_SURVEY_CALLS" in os.environ
    watchers = {**libraries.WATCHERS, **({} if only_calls else pytorch.WATCHERS)}
    for name in watchers.keys() & sys.modules.keys():
        watchers[name](sys.modules[name])
    sys.meta_path.insert(0, OnImport(watchers))
    sys.addaudithook(note_configuration)
