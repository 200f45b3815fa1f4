"""How many failing jobs get a fix, and whether each answer holds when a user follows it.

usage: fixes.py WHYOOM CACHE [NAME...]
"""

from __future__ import annotations

import json
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parent.parent
CASES = ROOT.parent / "shared/cases/jobs"
ENVIRONMENTS = {
    "torch": "torch-2.16@3.15",
    "tensorflow": "tensorflow-2.22@3.13",
    "jax": "jax-0.12@3.13",
}
# Each that runs out of memory on its card, but for those that are about how a job ends.
SHARED = [
    ("1400MiB", "trainer_tiny.py"),
    ("24GiB", "hf_trainer.py"),
    ("4GiB", "long_batch.py transformer"),
    ("6GiB", "perceptual.py frozen"),
    ("2GiB", "mixed.py mid"),
    ("4GiB", "mixed.py two"),
    ("16GiB", "-m torch.distributed.run --nproc-per-node 2 dist.py ddp"),
    ("4GiB", "leak_project/train.py graph"),
    ("4GiB", "leak_project/train.py metrics"),
    ("4GiB", "leak_project/train.py hook"),
    ("4GiB", "leak_project/train.py cache"),
    ("79GiB", "moving_average.py"),
    ("79GiB", "class_token.py"),
    ("79GiB", "upcast.py"),
    ("64GiB", "undonated.py"),
    ("79GiB", "scan.py"),
    ("6GiB", "sd_decode.py"),
    ("24GiB", "sft.py"),
    ("24GiB", "gen.py"),
    ("2GiB", "late_need.py val"),
]


class Job(NamedTuple):
    name: str
    folder: Path
    environment: str
    gpu: str
    arguments: list[str]
    has_tiny_form: bool


def jobs() -> list[Job]:
    found = []
    for path in sorted((ROOT / "tests/jobs/failing").glob("*/job.json")):
        job = json.loads(path.read_text())
        found.append(
            Job(
                path.parent.name,
                path.parent,
                job["environment"],
                job["gpu"],
                job["command"][1:],
                True,
            )
        )
    if not CASES.exists():
        print(f"{CASES} is absent, so its jobs are left out", file=sys.stderr)
        return found
    for gpu, line in SHARED:
        framework = "jax" if line in ("undonated.py", "scan.py") else "torch"
        name = re.sub(r"^-m .* (?=dist\.py)|\.py", "", line).replace(" ", "-")
        found.append(Job(name, CASES, framework, gpu, line.split(), False))
    return found


def loss_on_the_cpu(command: list[str], folder: Path, variables: dict[str, str]) -> float:
    variables = {**variables, "TINY": "1", "JAX_PLATFORMS": "cpu"}
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    losses = re.findall(r"final loss (\S+)", done.stdout)
    return float(losses[-1]) if losses else math.nan


def try_fix(job: Job, whyoom: str, cache: Path) -> dict[str, Any]:
    """`runs_on_card` and `is_same` are None where the answer makes no such claim."""
    variables = {
        name: value for name, value in os.environ.items() if not name.startswith("WHYOOM_")
    }
    variables.update(NO_GCE_CHECK="true", HF_HUB_DISABLE_TELEMETRY="1", OMP_NUM_THREADS="1")
    command = [str(cache / ENVIRONMENTS[job.environment] / "bin/python"), *job.arguments]
    with tempfile.TemporaryDirectory() as own:
        old, new = (shutil.copytree(job.folder, Path(own) / name) for name in ("old", "new"))
        options: dict[str, Any] = {"cwd": new, "capture_output": True, "text": True}
        began = time.monotonic()
        fix = [whyoom, "fix", "--gpu", job.gpu, "--format", "json", "--", *command]
        done = subprocess.run(fix, env=variables, **options)
        answer: dict[str, Any] = json.loads(done.stdout or '{"fits": false, "changes": []}')
        answer.update(name=job.name, seconds=round(time.monotonic() - began), log=done.stderr)
        answer.update(runs_on_card=None, is_same=None)
        if not answer["fits"]:
            return answer
        subprocess.run(["patch", "-p1"], input=answer["patch"] or "", check=True, **options)
        changed = {**variables, **answer["environment"]}
        devices = "2" if "--nproc-per-node" in command else "1"
        run = [whyoom, "run", "--simulate", job.gpu, "--devices", devices, "--", *answer["command"]]
        done = subprocess.run(run, env=changed, **options)
        answer["runs_on_card"] = done.returncode == 0 and "out of memory" not in done.stderr
        if job.has_tiny_form and not any(one["changes_results"] for one in answer["changes"]):
            before = loss_on_the_cpu(command, old, variables)
            after = loss_on_the_cpu(answer["command"], new, changed)
            answer.update(
                losses=[before, after],
                is_same=math.isclose(before, after, rel_tol=1e-4, abs_tol=1e-7),
            )
        return answer


def main(whyoom: str, cache: str, *names: str) -> int:
    chosen = [job for job in jobs() if not names or job.name in names]
    answers = []
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for one in pool.map(lambda job: try_fix(job, whyoom, Path(cache)), chosen):
            answers.append(one)
            print(json.dumps(one), file=sys.stderr, flush=True)
            ids = " + ".join(
                change["id"] + "*" * change["changes_results"] for change in one["changes"]
            )
            verdicts = (
                "fits {fits!s:5}  runs on the card {runs_on_card!s:5}  same loss {is_same!s:5}"
            )
            cost = f"{one.get('runs', 0):2} runs {one['seconds']:3} s"
            print(f"{one['name']:28}", verdicts.format(**one), cost, ids, flush=True)
    print(f"{sum(one['fits'] for one in answers)} of {len(answers)} got a fix; * changes results")
    return any(False in (one["runs_on_card"], one["is_same"]) for one in answers)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
