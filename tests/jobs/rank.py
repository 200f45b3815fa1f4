"""A rank with no framework, so that many start quickly.

    rank.py ACTION... [RANK:ACTION...]

Every rank takes 10 MiB, and then does the actions in turn, or only those that name its rank if any
do. An action is a function below, with arguments after `=`. Words that start with `-` end the list.
"""

import ctypes
import itertools
import os
import signal
import sys
import time
from pathlib import Path

MIB = 1 << 20
cuda = ctypes.CDLL(None)
rank = next(
    (os.environ[n] for n in ("RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID") if n in os.environ), ""
)
held = []


def take(mebibytes):
    size = ctypes.c_size_t(int(mebibytes) * MIB)
    if cuda.cudaMalloc(ctypes.byref(ctypes.c_void_p()), size):  # @take
        sys.exit("the job's own message")


def overflow():
    take(1 << 20)


def meet(count):
    Path(f"ready-{rank}").touch()
    while len(list(Path().glob("ready-*"))) < int(count):
        time.sleep(0.02)


def sleep(seconds=100):
    time.sleep(float(seconds))


def ask():
    print(os.getpid(), flush=True)
    sys.stdin.readline()


def churn(rounds):
    block = ctypes.c_void_p()
    for _ in range(int(rounds)):
        cuda.cudaMalloc(ctypes.byref(block), ctypes.c_size_t(4096))
        cuda.cudaFree(block)


def hog():
    """Fills host memory by 100 MiB a second, up to 2 GiB."""
    for _ in range(200):
        held.append(b"x" * (10 * MIB))
        time.sleep(0.1)


def die(name="KILL"):
    os.kill(os.getpid(), getattr(signal, f"SIG{name}"))


def fail():
    sys.exit(3)


words = list(itertools.takewhile(lambda word: not word.startswith("-"), sys.argv[1:]))
own = [word.split(":")[1] for word in words if word.startswith(f"{rank}:")]
take(10)
for word in own or [word for word in words if ":" not in word]:
    name, *arguments = word.split("=")
    globals()[name](*arguments)
