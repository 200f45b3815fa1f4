"""Whatever a recording or a log claims, reading it takes little memory and time."""

import gzip
import resource
import struct

import pytest
from harness import MIB, TESTS, whyoom

RECORDING = (TESTS / "fixtures/gan-format-1.rec").read_bytes()
HEADER_BYTES = 128 << 10
FILE_BYTES_AT = 16
MESSAGE = b"torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. "


def capped(*arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (256 * MIB, 256 * MIB))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    return whyoom(*arguments, preexec_fn=cap)


def claiming(size):
    return RECORDING[:FILE_BYTES_AT] + struct.pack("Q", size) + RECORDING[FILE_BYTES_AT + 8 :]


@pytest.mark.parametrize(
    ("contents", "size", "code", "said"),
    [
        (RECORDING, 1 << 40, 2, "larger than 1 GiB"),
        (RECORDING, 1 << 30, 0, "ran out of memory"),
        (claiming(1 << 60), None, 0, "truncated"),
        (claiming(1 << 30), 1 << 30, 2, "not enough memory"),
        (
            RECORDING[:HEADER_BYTES] + struct.pack("II", 1, 0) + RECORDING[HEADER_BYTES + 8 :],
            None,
            0,
            "damaged",
        ),
    ],
    ids=["too large", "padded", "claims more", "more than the cap", "a chunk of no length"],
)
def test_a_recording(tmp_path, contents, size, code, said):
    with open(tmp_path / "a.rec", "wb") as file:
        file.write(contents)
        file.truncate(size)
    result = capped("report", tmp_path / "a.rec")
    assert result.returncode == code and said in " ".join((result.stdout + result.stderr).split())


@pytest.mark.parametrize(
    ("start", "repeated", "times"),
    [
        (b"", b"x" * MIB, 300),
        (b'{"cells": ', b"[" * MIB, 20),
        (b"OOM when allocating tensor with shape[", b"9," * (MIB // 2), 20),
        (b"", b'  File "a.py", line 1, in f\n' * 40_000, 20),
        (b"", MESSAGE * 10_000, 10),
    ],
    ids=["one line", "nesting", "a shape", "a traceback", "failures"],
)
def test_a_log_without_end(tmp_path, start, repeated, times):
    parts = gzip.compress(start), gzip.compress(repeated) * times, gzip.compress(b"\n" + MESSAGE)
    (tmp_path / "log.gz").write_bytes(b"".join(parts))
    result = capped("explain", tmp_path / "log.gz")
    assert (result.returncode, "2.00 GiB" in result.stdout) == (0, True), result.stderr
