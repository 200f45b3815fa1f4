"""overhead.py pytorch|tensorflow: what a step costs bare, and what each recorder adds to that."""

from __future__ import annotations

import os
import sys

from measuring import Job, compare, started

WORKLOADS = ("transformer", "resnet", "generation")


def pytorch() -> None:
    script = ["pytorch_steps.py"]
    jobs: list[Job] = [(script, False), (script, True)]
    jobs += [([*script, stacks], False) for stacks in ("python", "all")]
    times = compare(jobs, WORKLOADS, 20)
    with started(jobs[0]) as bare, started(jobs[1]) as recorded:
        for name, (step, ours, python, everything) in times.items():
            tensors = bare(f"{name} tensors")
            each = [f"{added / tensors * 1e6:.2f}" for added in (ours, python, everything)]
            print(
                f"{name}: {step * 1e3:.2f} ms and {tensors:.0f} tensors a step. Added us a tensor: "
                f'whyoom {each[0]}, stacks="python" {each[1]}, stacks="all" {each[2]}. Ratios: '
                f"{ours / python:.2f} (target 0.33) and {ours / everything:.3f} (0.125)."
            )
            recorded(f"{name} tensors")
        added = recorded("resident") - bare("resident")
    print(f"With 100,000 live tensors whyoom adds {added:.0f} MiB (target 32).")


def tensorflow() -> None:
    script = ["tensorflow_steps.py"]
    times = compare([(script, False), (script, True)], ("eager", "graph"), 15)
    for name, (step, ours) in times.items():
        print(f"TensorFlow {name}: {step * 1e3:.2f} ms a step, and whyoom adds {ours / step:.0%}.")


os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
{"pytorch": pytorch, "tensorflow": tensorflow}[sys.argv[1]]()
