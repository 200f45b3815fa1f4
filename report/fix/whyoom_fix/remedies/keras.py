"""Keras's batch size, optimizer and policy."""

from __future__ import annotations

import ast
import contextlib
import re
from typing import Iterator

from ..job import Change, Job, Note, Offer, divisors, halvings
from ..settings import Setter, argument, setter_of
from ..source import Edit, NoPlace, Source, name_of
from .trainers import STEPS, uneven


def keras_in(source: Source, user: ast.AST) -> tuple[str, list[Edit]]:
    if re.search(r"\btf\.keras\.", source.text):
        return "tf.keras", []
    return "keras", source.importing("keras", "import keras", user)


def batch_of(job: Job, note: Note) -> tuple[int, int | None, Setter]:
    """Its size, the number of samples, and where it is set: in the call, or in a dataset."""
    place = 1 if note["callee"] == "predict" else 2
    if note["values"]["batch_size"] is None:
        note, place = job.first("dataset-batch"), 0
    batch = note["values"]["batch_size"]
    if batch is None or name_of(job.call_of(note)[1]) != note["callee"]:
        raise NoPlace
    return batch, note["values"]["samples"], setter_of(job, note, "batch_size", place, "batch_size")


def optimizer_of(job: Job) -> tuple[Source, ast.expr]:
    source, call = job.call_of(job.first("keras-compile"))
    given = argument(call, "optimizer", 0)
    if isinstance(given, ast.Name):
        made = source.assignments(given.id, source.scope_of(call)) or source.assignments(
            given.id, source.tree
        )
        given = made[-1][1] if made else None
    if not isinstance(given, (ast.Call, ast.Constant)):
        raise NoPlace
    return source, given


def accumulating(job: Job, kind: str, steps: int) -> Change:
    source, given = optimizer_of(job)
    if isinstance(given, ast.Call):
        edits = source.set_argument(given, STEPS, str(steps))
    else:
        keras, edits = keras_in(source, given)
        edits += source.replace(given, f"{keras}.optimizers.{kind}({STEPS}={steps})")
    return Change(f"{STEPS}={steps} at {source.at(given)}", edits)


def fit(job: Job, note: Note) -> Iterator[Offer]:
    now = note["values"]
    batch, samples, setter = batch_of(job, note)
    for parts in halvings(batch):
        yield Offer("smaller-batch", setter(batch // parts), "batch", parts)
    if job.first("keras-compile")["values"]["version"] < 3 or now["counts_steps"]:
        return
    reasons = [
        (now["normalises"], "batch normalisation sees smaller batches"),
        (now["draws"], "dropout draws other random numbers"),
        (not now["is_standard"], "a layer or loss of your own may look across the batch"),
    ]
    differs = next((why for holds, why in reasons if holds), uneven(samples, batch))
    for parts in divisors(batch):
        steps = (now[STEPS] or 1) * parts
        change = setter(batch // parts) + accumulating(job, now["optimizer"], steps)
        yield Offer(
            "accumulate", change, "batch", parts, differs, expects={"keras-fit": {STEPS: steps}}
        )


def inference(job: Job, note: Note) -> Iterator[Offer]:
    has_failed = any(note["callee"] in failure["functions"] for failure in job.failures)
    if note["values"]["batch_size"] is None or not has_failed:
        return
    batch = note["values"]["batch_size"]
    setter = setter_of(job, note, "batch_size", 1 if note["callee"] == "predict" else 2)
    for parts in halvings(batch):
        yield Offer("evaluation-batch", setter(batch // parts), note["callee"], parts)


def smaller_optimizer(job: Job, _: Note) -> Iterator[Offer]:
    kind = job.first("keras-fit")["values"]["optimizer"]
    source, given = optimizer_of(job)
    if kind in ("SGD", "Adafactor"):
        return
    edits = source.replace(given, '"adafactor"')
    if isinstance(given, ast.Call):
        keras, edits = keras_in(source, given)
        edits += source.replace(given.func, f"{keras}.optimizers.Adafactor")
    yield Offer("smaller-optimizer", Change(f"Adafactor for {kind} at {source.at(given)}", edits))


def mixed_precision(job: Job, note: Note) -> Iterator[Offer]:
    if job.first("keras-fit")["values"]["policy"] != "float32":
        return
    source = job.source(note["stack"][-1]["file"])
    policy = "mixed_bfloat16" if job.has_bfloat16 else "mixed_float16"
    for last in source.imports()[-1:]:
        with contextlib.suppress(NoPlace):
            keras, edits = keras_in(source, source.tree.body[-1])
            edits += source.after(last, f'{keras}.mixed_precision.set_global_policy("{policy}")')
            yield Offer(
                "mixed-precision", Change(f'the "{policy}" policy after {source.at(last)}', edits)
            )
