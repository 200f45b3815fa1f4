"""The settings of Hugging Face's Trainer, TRL's trainers and Lightning."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator

from ..job import Job, Note, Offer, divisors, halvings
from ..settings import setter_of
from ..source import NoPlace
from .checkpointing import slot_of
from .loops import why_parts_differ

BATCH, STEPS = "per_device_train_batch_size", "gradient_accumulation_steps"


def uneven(samples: int | None, batch: int) -> str:
    is_even = samples is not None and samples % batch == 0
    return "" if is_even else "an epoch's last batch may be weighted otherwise"


def hugging_face(job: Job, note: Note) -> Iterator[Offer]:
    now = note["values"]
    trainers = job.all("trainer")
    trainer = trainers[0]["values"] if trainers else {}
    passes = job.passes(trained=True)

    def setting(remedy: str, name: str, value: object, **more: Any) -> Iterator[Offer]:
        with contextlib.suppress(NoPlace):
            change = setter_of(job, note, name)(value)
            yield Offer(remedy, change, expects={note["kind"]: {name: value}}, **more)

    batch, steps = now[BATCH], now[STEPS]
    for parts in divisors(batch) if trainer else ():
        with contextlib.suppress(NoPlace):
            change = setter_of(job, note, BATCH, shared_with=r"\w*batch_size")(batch // parts)
            yield Offer(
                "accumulate",
                change + setter_of(job, note, STEPS)(steps * parts),
                "batch",
                parts,
                why_parts_differ(job) or uneven(trainer["samples"], batch * steps),
                reductions=("mean", "scaled sum") if trainer["counts_tokens"] else ("mean",),
                expects={note["kind"]: {BATCH: batch // parts, STEPS: steps * parts}},
            )
    if trainer.get("can_checkpoint") and not now["gradient_checkpointing"]:
        differs = (
            "running statistics are updated twice" if any(p["updates"] for p in passes) else ""
        )
        slot = slot_of(passes[0]) if passes else ""
        yield from setting("checkpoint", "gradient_checkpointing", True, slot=slot, differs=differs)
    if now["eval_accumulation_steps"] is None:
        for failure in job.failures:
            if "evaluation_loop" in failure["functions"]:
                yield from setting(
                    "move", "eval_accumulation_steps", 1, slot="predictions", bytes=failure["live"]
                )
    name = "per_device_eval_batch_size"
    for parts in halvings(now[name]):
        yield from setting("evaluation-batch", name, now[name] // parts, parts=parts)
    if not trainer:
        return
    if now["optim"] == "adamw_torch":
        yield from setting("unbatched-step", "optim", "adamw_torch_fused")
    if not (trainer["bf16"] or trainer["fp16"]) and any(one["is_wide"] for one in passes):
        yield from setting("mixed-precision", "bf16" if job.has_bfloat16 else "fp16", True)
    if now["optim"] in ("adamw_torch", "adamw_torch_fused", "adamw_hf"):
        yield from setting("smaller-optimizer", "optim", "adafactor")
    if job.all("replicas") and not now["fsdp"] and not now["deepspeed"]:
        ranks = job.first("replicas")["values"]["ranks"]
        yield from setting("shard", "fsdp", "full_shard auto_wrap", parts=ranks)


def lightning(job: Job, note: Note) -> Iterator[Offer]:
    now = note["values"]
    passes = job.passes(trained=True)
    loader = next((one["loader"] for one in passes if one["loader"]), None)
    name = "accumulate_grad_batches"
    # These count batches, so they would come to mean less of the data.
    counted = ("limit_train_batches", "val_check_interval", "overfit_batches")
    counts = [one for one in counted if type(now.get(one)) is int]
    for parts in divisors(loader["batch_size"] or 1) if loader and loader["is_direct"] else ():
        with contextlib.suppress(NoPlace):
            assert loader
            batch = loader["batch_size"]
            change = setter_of(job, loader, "batch_size", 1, "batch_size")(batch // parts)
            for one in [name, *counts]:
                change += setter_of(job, note, one)(now[one] * parts)
            yield Offer(
                "accumulate",
                change,
                "batch",
                parts,
                why_parts_differ(job)
                or uneven(loader["samples"], batch * now[name])
                or ("workers may draw other random numbers" if loader["has_workers"] else ""),
                reductions=("mean",),
                expects={
                    "loader": {"batch_size": batch // parts},
                    "lightning": {name: now[name] * parts},
                },
            )
    if str(now["precision"]).startswith("32"):
        half = "bf16-mixed" if job.has_bfloat16 else "16-mixed"
        yield Offer("mixed-precision", setter_of(job, note, "precision")(half))
    for replicas in job.all("replicas"):
        change = setter_of(job, note, "strategy")("fsdp")
        yield Offer("shard", change, parts=replicas["values"]["ranks"])
