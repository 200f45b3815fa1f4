"""What the tests of jobs with several ranks share."""

import os
import sys
import time

from harness import LIBRARY, TESTS, WHYOOM, Job

RANK = [sys.executable, "-S", str(TESTS / "jobs/rank.py")]
WITH_WHYOOM = {"PATH": f"{WHYOOM.parent}:{os.environ['PATH']}"}
ONE_LINE = f"export LD_PRELOAD={LIBRARY}${{LD_PRELOAD:+:$LD_PRELOAD}}"


def launch(folder, count, actions, each=lambda rank: {}, wrap=lambda rank: [], **options):
    """Starts ranks as a launcher would, each with a card of its own."""
    return [
        Job(
            folder,
            [*wrap(rank), *RANK, *actions],
            "preload",
            env={
                "RANK": str(rank),
                "WORLD_SIZE": str(count),
                "WHYOOM_SIM_STATE": f"{folder}/.card-{rank}",
                **each(rank),
            },
            **options,
        )
        for rank in range(count)
    ]


def fates(run):
    found = {}
    for group in run["groups"]:
        found[group["fate"]] = sorted(found.get(group["fate"], []) + group["ranks"])
    return found


def differences(run):
    return {one["id"]: one["text"] for one in run["differences"]}


def in_one_line(text):
    return " ".join(text.split())


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)
