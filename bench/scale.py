"""scale.py threads|soak|start|report: how the cost grows, and what it is where nothing happens."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import time

from measuring import HERE, figures_of, variables

JOB = [sys.executable, "-Wignore", str(HERE / "scale_job.py")]


def threads() -> None:
    rounds = [[figures_of([*JOB, "threads"], is_on) for is_on in (False, True)] for _ in range(3)]
    for side, name in enumerate(("bare", "under whyoom")):
        one, two = (min(run[side][count] for run in rounds) * 1e6 for count in ("one", "two"))
        print(
            f"A tensor {name}: {one:.2f} us on one thread, {two:.2f} on two: {two / one:.2f} times."
        )


def soak() -> None:
    figures = figures_of([*JOB, "soak", str(10**8)], True)
    for count in (10**7, 10**8):
        print(
            f"After {count:,} allocations: {figures[f'resident {count}']:.1f} MiB resident, "
            f"and a recording of {figures[f'recording {count}']:.2f} MiB."
        )


def start() -> None:
    (library,) = (path for path in os.environ["LD_PRELOAD"].split(":") if "libwhyoom" in path)

    def seconds(env: dict[str, str]) -> float:
        began = time.perf_counter()
        os.waitpid(os.posix_spawn("/bin/true", ["true"], env), 0)
        return time.perf_counter() - began

    pairs = [(seconds({}), seconds({"LD_PRELOAD": library})) for _ in range(500)]
    bare, ours = (statistics.median(times) * 1e3 for times in zip(*pairs))
    print(f"/bin/true takes {bare:.2f} ms, and whyoom adds {ours - bare:.2f} (target 1).")


def report() -> None:
    for tensors in (10**5, 10**6):
        command = [*JOB, "fail", str(tensors)]
        done = subprocess.run(command, env=variables(True), capture_output=True, text=True)
        # The saved copy is written just before the report is printed.
        folder = os.scandir(os.environ["WHYOOM_DIR"])
        written = max(file.stat().st_mtime for file in folder if file.name.endswith(".txt"))
        if "ran out of memory" not in done.stderr:
            sys.exit(f"there was no report: {done.stderr}")
        seconds = written - float(done.stdout)
        print(f"From an OOM with {tensors:,} tensors to its report: {seconds:.2f} s.")


{"threads": threads, "soak": soak, "start": start, "report": report}[sys.argv[1]]()
