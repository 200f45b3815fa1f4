"""Where each remedy goes. report/fix/remedies.cpp says what they are, and when they are tried."""

from __future__ import annotations

from typing import Any, Callable, Iterable

from ..job import Job, Offer
from . import batches, checkpointing, holders, jax, keras, loops, state, trainers

Cases = Callable[[Job], Iterable[Any]]


def noted(*kinds: str) -> Cases:
    return lambda job: [one for kind in kinds for one in job.all(kind)]


def once(_: Job) -> list[None]:
    return [None]


def failures(job: Job) -> list[Any]:
    return job.failures


def held(job: Job) -> list[Any]:
    return [(failure, holder) for failure in job.failures for holder in failure["holders"]]


def untrained(job: Job) -> list[Any]:
    return job.passes(trained=False)


def trained(job: Job) -> list[Any]:
    return job.passes(trained=True)


FINDERS: list[tuple[Cases, Callable[[Job, Any], Iterable[Offer]]]] = [
    (untrained, holders.no_grad),
    (held, holders.load_on_the_host),
    (held, holders.keep_less),
    (held, holders.detach_state),
    (held, holders.delete),
    (held, holders.collect),
    (held, holders.data_on_the_host),
    (failures, state.lift_cap),
    (once, state.drop_upcast),
    (once, jax.donate),
    (noted("training-arguments"), trainers.hugging_face),
    (noted("lightning"), trainers.lightning),
    (noted("backward"), loops.accumulate),
    (trained, checkpointing.by_switch),
    (trained, checkpointing.by_block),
    (once, jax.rematerialise),
    (noted("keras-fit"), keras.fit),
    (noted("keras-compile"), keras.smaller_optimizer),
    (noted("keras-compile"), keras.mixed_precision),
    (noted("keras-predict", "keras-evaluate"), keras.inference),
    (untrained, batches.evaluation),
    (untrained, batches.in_chunks),
    (noted("generate"), batches.fewer_sequences),
    (noted("decoder"), checkpointing.tiling),
    (noted("optimizer"), state.optimizer),
    (once, jax.smaller_optimizer),
    (noted("backward"), loops.autocast),
    (untrained, state.half_weights),
    (once, batches.smaller),
    (noted("replicas"), state.shard),
]
