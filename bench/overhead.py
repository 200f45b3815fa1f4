"""overhead.py pytorch|tensorflow: what a step costs bare, and what each recorder adds to that."""

from __future__ import annotations

import sys

from measuring import HERE, figures_of

ROUNDS = 3


def best_of(job: str, *when_bare: str) -> list[dict[str, float]]:
    """Bare, then under whyoom. They take turns, so that a busy spell hits both."""
    command = [sys.executable, "-Wignore", str(HERE / job)]
    rounds = [
        (figures_of([*command, *when_bare], False), figures_of(command, True))
        for _ in range(ROUNDS)
    ]
    return [{name: min(run[name] for run in runs) for name in runs[0]} for runs in zip(*rounds)]


def pytorch() -> None:
    bare, ours = best_of("pytorch_job.py", "--history")
    for name in ("transformer", "resnet", "generation"):
        added, tensors = ours[name] - bare[name], bare[f"{name} tensors"]
        python, everything = (bare[f"{name} {stacks}"] - bare[name] for stacks in ("python", "all"))
        print(
            f"{name}: {bare[name] * 1e3:.2f} ms and {tensors:.0f} tensors a step. whyoom adds "
            f"{added / tensors * 1e6:.2f} us a tensor: {added / python:.2f} of what PyTorch's "
            f'recorder adds with stacks="python" (target 0.33), {added / everything:.3f} of '
            '"all" (0.125).'
        )
    added = ours["resident"] - bare["resident"]
    print(f"With 100,000 live tensors whyoom adds {added:.0f} MiB (target 32).")


def tensorflow() -> None:
    bare, ours = best_of("tensorflow_steps.py")
    for name, seconds in bare.items():
        print(
            f"TensorFlow {name}: {seconds * 1e3:.2f} ms a step, {ours[name] / seconds:.2f} times "
            "that under whyoom."
        )


{"pytorch": pytorch, "tensorflow": tensorflow}[sys.argv[1]]()
