"""The text report's options, how it looks on a terminal and in a log, and whyoom diff."""

import contextlib
import json
import os
import pty
import re
import shutil
import subprocess
import sys

import pytest
from harness import (
    MIB,
    TESTS,
    TORCHES,
    WHYOOM,
    bytes_of,
    clean_environment,
    line_of,
    python_of,
    run,
    whyoom,
)
from viewers import ESCAPES, FORMULA, JOBS, MARKUP, SPELLED_ESCAPES, Recordings, sums_by

UNITS = {"B": 1, "KiB": 1 << 10, "MiB": MIB, "GiB": 1 << 30}


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    return Recordings(tmp_path_factory)


def text_of(*arguments):
    result = whyoom(*arguments)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def rows_of(text):
    """The size and the name in each row of the tables."""
    found = re.findall(r"^ +([\d.]+) (\w+) +<?\d+%  (.+?)(?:  |$)", text, re.MULTILINE)
    return [(float(size) * UNITS[unit], name) for size, unit, name in found]


def start_on_terminal(*arguments, **variables):
    ours, theirs = pty.openpty()
    env = {**clean_environment(), "TERM": "xterm", "LC_ALL": "C.UTF-8", "NO_COLOR": "", **variables}
    child = subprocess.Popen([WHYOOM, *arguments], stdout=theirs, stderr=theirs, env=env)
    os.close(theirs)
    return child, ours


def rest_of(child, terminal):
    shown = b""
    with contextlib.suppress(OSError), open(terminal, "rb", 0) as file:  # it ends with EIO
        while more := file.read(1 << 16):
            shown += more
    child.wait()
    return shown.decode().replace("\r\n", "\n")


def on_terminal(*arguments, **variables):
    return rest_of(*start_on_terminal(*arguments, **variables))


@pytest.mark.parametrize("grouping", ["layer", "line", "op", "shape", "role"])
def test_every_grouping_accounts_for_every_byte(recordings, grouping):
    oom = recordings.moment("transformer")
    rows = rows_of(text_of("report", recordings["transformer"], "--by", grouping, "--top", "all"))
    assert sum(size for size, _ in rows) == pytest.approx(bytes_of(oom), rel=0.005)
    name, wanted = {
        "layer": ("blocks.2.mlp.1", {"layer": "blocks.2.mlp.1"}),
        "line": ("zeros in train", {"op": "zeros", "layer": None}),
        "op": ("gelu", {"op": "gelu"}),
        "shape": ("[8,512,1024] f32", {"shape": [8, 512, 1024]}),
        "role": ("optimizer", {"role": "optimizer"}),
    }[grouping]
    assert [size for size, row in rows if row == name] == [
        pytest.approx(bytes_of(oom, **wanted), rel=0.005)
    ]


def test_rows_and_stacks(recordings):
    text = text_of("report", recordings["transformer"], "--by", "shape", "--top", "12", "--stacks")
    rows = rows_of(text)
    assert len(rows) == 13 and rows[-1][1].endswith(" more")
    for frame in recordings.moment("transformer")["request"]["stack"]:
        assert f"at {frame['function']} (" in text
    assert f"at forward ({JOBS}:{line_of(JOBS, 'mlp')})" in text[text.index("HELD BY") :]


def test_the_moment_and_the_rank_can_be_chosen(recordings):
    def text(*options):
        return text_of("report", recordings["retried"], *options)

    assert "FAILED     2.93 GiB" in text() and text() == text("--at", "oom") == text(
        "--at", "oom:2"
    )
    assert "FAILED     1.95 GiB" in text("--at", "oom:1") and "tensors 100 MiB" in text(
        "--at", "oom:1"
    )
    assert "PEAK       300 MiB" in text("--at", "peak") and "LAST STATE" in text("--at", "end")
    assert "rank 2, pid" in text_of("report", recordings["ranks"], "--rank", "2")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["report", "fits", "--at", "oom"], "no OOM was recorded"),
        (["report", "retried", "--at", "oom:3"], "the recording holds 2"),
        (["report", "fits", "--at", "oom:0"], "not a moment"),
        (["report", "fits", "--top", "-1"], "a number from 1"),
        (["report", "fits", "--by", "colour"], "colour not in"),
        (["report", "ranks", "--rank", "8"], "the ranks are 0-7"),
        (["report", "fits", "--format", "csv", "--top", "3"], "csv has every row"),
        (["report", "fits", "--format", "json", "--at", "end"], "has every moment"),
        (["diff", "fits"], "B is required"),
        (["diff", "fits", "nowhere"], "nowhere"),
        (["diff", "leak", "fits", "--at", "oom"], "fits: no OOM"),
    ],
)
def test_wrong_use_leaves_the_output_alone(recordings, tmp_path, arguments, cause):
    (tmp_path / "out").write_text("earlier")
    result = whyoom(*arguments, "-o", tmp_path / "out", cwd=recordings["fits"].parent)
    assert result.returncode == 2 and cause in result.stderr
    assert (tmp_path / "out").read_text() == "earlier"


def test_another_recording_is_never_overwritten(recordings, tmp_path):
    other = shutil.copy(TESTS / "fixtures/gan-format-1.rec", tmp_path)
    assert "overwrite" in whyoom("report", recordings["fits"], "-o", other).stderr


def test_colour_and_bars_are_for_a_terminal(recordings):
    command = ["report", recordings["transformer"]]
    log = text_of(*command)
    assert re.fullmatch(r"[ -~\n]+", log) and "-o oom.html\nFind a fix:  whyoom fix " in log
    assert len(log.splitlines()) <= 25 and max(map(len, log.splitlines()[:-2])) <= 100
    painted, plain = on_terminal(*command), on_terminal(*command, NO_COLOR="1")
    assert "\x1b[1;31mCAUSE" in painted and "█" in plain
    assert (
        re.sub("\x1b\\[[0-9;]*m", "", painted) == plain == on_terminal(*command, "--color", "never")
    )
    assert on_terminal(*command, TERM="dumb", LC_ALL="C") != log
    assert re.fullmatch(r"[ -~\n]+", on_terminal(*command, TERM="dumb", LC_ALL="C"))
    assert "add -o oom.pickle" in on_terminal(*command, "--format", "snapshot")


def test_long_work_shows_progress_on_a_terminal(recordings, tmp_path):
    os.mkfifo(tmp_path / "slow")
    child, terminal = start_on_terminal("report", recordings["fits"], "-o", tmp_path / "slow")
    assert os.read(terminal, 100).startswith(b"whyoom: ")
    assert "PEAK" in (tmp_path / "slow").read_text()
    assert rest_of(child, terminal).endswith("   \r")


def test_names_stay_text_and_stay_apart(recordings):
    for command in (["report"], ["diff", recordings["retried"]]):
        shown = on_terminal(*command, recordings["odd_names"], "--by", "layer", "--top", "all")
        assert "\x1b" not in re.sub("\x1b\\[[0-9;]*m", "", shown) and "\x07" not in shown
        assert FORMULA in shown and MARKUP[:8] in shown and SPELLED_ESCAPES[:7] in shown
        assert "_up_" in shown and "_down_" in shown
    assert ESCAPES in [layer["name"] for layer in recordings.moment("odd_names")["layers"]]


def test_diff_finds_a_leak(recordings):
    sides = recordings["fits"], recordings["leak"]
    diff, oom = json.loads(text_of("diff", *sides, "--format", "json")), recordings.moment("leak")
    assert (diff["a"]["moment"], diff["b"]["moment"]) == ("peak", "oom")
    assert diff["a"]["ledger"]["tensors"] == recordings.facts("fits")["peak"]
    for rows in ("layers", "roles", "lines", "ops", "shapes"):
        assert [sum(row[side] for row in diff[rows]) for side in "ab"] == [
            bytes_of(recordings.moment("fits")),
            bytes_of(oom),
        ]
    roles = {row["name"]: row["b"] for row in diff["roles"] if row["b"]}
    assert roles == sums_by(oom["allocations"], lambda group: group["role"])
    first = diff["lines"][0]
    assert (first["b_frame"]["line"], first["a"], first["change"]) == (
        line_of(JOBS, "leak"),
        0,
        (oom["step"] - 1) * 8 * MIB,
    )
    text = text_of("diff", *sides)
    assert text.startswith("whyoom: A finished and B ran out of memory") and first["name"] in text
    assert text.isascii() and max(map(len, text.splitlines())) <= 100


def test_diff_of_a_fix(recordings):
    text = text_of("diff", recordings["transformer"], recordings["fits"])
    assert "A ran out of memory and B finished" in text and "[8,512] -> [8,256]" in text
    assert re.search(r"^ +-\d+ MiB .* blocks\.\[", text, re.MULTILINE)
    assert text_of("diff", recordings["leak"], recordings["leak"]).count("No change.") == 3


def test_diff_shows_the_arguments_that_differ(tmp_path):
    command = [sys.executable, "-S", TESTS / "jobs/rank.py", "overflow"]
    same = [word for i in range(20) for word in (f"--option-{i}", str(i))]
    run(tmp_path / "a", [*command, *same[:20], "--batch", "8", *same[20:]])
    run(tmp_path / "b", [*command, *same[:20], "--batch", "2", "--bf16", *same[20:]])
    text = text_of("diff", tmp_path / "a", tmp_path / "b")
    assert "arguments: --batch 8 -> --batch 2 --bf16\n" in text and "--option" not in text


def test_diff_names_a_changed_setting_only_if_both_are_known(tmp_path):
    command, setting = [sys.executable, "-S", TESTS / "jobs/rank.py"], "PYTORCH_CUDA_ALLOC_CONF"
    run(tmp_path / "a", [*command, "take=20", "overflow"])
    run(tmp_path / "b", [*command, "take=50", "overflow"], env={setting: "x:1"})
    run(tmp_path / "c", command, keep=True, env={setting: "x:1"})
    text = text_of("diff", tmp_path / "a", tmp_path / "b")
    assert "B holds 30.0 MiB more" in text and f"{setting}: unset -> x:1" in text
    assert "take=50" in text and setting not in text_of("diff", tmp_path / "b", tmp_path / "c")


@pytest.mark.long
def test_diff_follows_lines_that_an_edit_moved(recordings, tmp_path):
    (tmp_path / JOBS.name).write_text("\n" * 3 + JOBS.read_text())
    run(tmp_path, [python_of(TORCHES[0]), tmp_path / JOBS.name, "fits"], keep=True)
    diff = json.loads(text_of("diff", recordings["fits"], tmp_path / "fits", "--format", "json"))
    assert {
        (row["change"], row["b_frame"]["line"] - row["a_frame"]["line"]) for row in diff["lines"]
    } == {(0, 3)}
