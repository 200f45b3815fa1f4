"""PyTorch's weights, optimizers and limits."""

from __future__ import annotations

import ast
import re
from typing import Iterator

from ..job import Change, Job, Note, Offer
from ..settings import argument
from ..source import all_of, keyword_of, name_of
from .checkpointing import maker_of

STATEFUL = ("Adam", "AdamW", "NAdam", "RAdam", "Adamax", "RMSprop", "Adagrad", "Adadelta")


def lift_cap(job: Job, failure: Note) -> Iterator[Offer]:
    for source in job.sources() if failure["beyond_cap"] else ():
        for call in all_of(ast.Call, source.tree):
            name = name_of(call)
            limit = keyword_of(call, "memory_limit")
            if name == "set_per_process_memory_fraction" and call.args:
                change = Change(
                    f"{name}(1.0) at {source.at(call)}", source.replace(call.args[0], "1.0")
                )
            elif limit is not None:
                change = Change(
                    f"memory_limit=None at {source.at(call)}", source.replace(limit.value, "None")
                )
            else:
                continue
            yield Offer("lift-cap", change, bytes=failure["beyond_cap"])


def drop_upcast(job: Job, _: None) -> Iterator[Offer]:
    for source in job.sources():
        if re.search(r"load_in_[48]bit|quantization_config", source.text):
            continue
        for call in all_of(ast.Call, source.tree):
            if name_of(call) == "prepare_model_for_kbit_training" and call.args:
                statement = source.enclosing(call, ast.stmt)
                model = source.of(call.args[0])
                edits = source.replace(call, f"{model}.requires_grad_(False)")
                switch = 'gradient_checkpointing_kwargs={"use_reentrant": False}'
                edits += source.before(
                    statement, f"{model}.gradient_checkpointing_enable({switch})"
                )
                text = f"drop {name_of(call)}, which casts to float32, at {source.at(call)}"
                yield Offer("half-weights", Change(text, edits), "upcast")


def optimizer(job: Job, note: Note) -> Iterator[Offer]:
    kind, now = note["callee"], note["values"]
    source, call = job.call_of(note)
    if kind not in STATEFUL or name_of(call) != kind:
        return
    where = source.at(call)
    if "foreach" in now and now["foreach"] is not False and not now.get("fused"):
        edits = source.set_argument(call, "foreach", "False")
        yield Offer("unbatched-step", Change(f"foreach=False for {kind} at {where}", edits), where)
    given = [argument(call, "params", 0), argument(call, "lr", 1), argument(call, "weight_decay")]
    if given[0] is None:
        return
    words = [
        prefix + source.of(one) for prefix, one in zip(("", "lr=", "weight_decay="), given) if one
    ]
    words += [] if given[1] else [f"lr={now['lr']}"]
    edits = source.replace(call, f"torch.optim.Adafactor({', '.join(words)}, foreach=False)")
    edits += source.importing("torch", "import torch", call)
    if any(one["has_adafactor"] for one in job.failures):
        yield Offer(
            "smaller-optimizer",
            Change(f"torch.optim.Adafactor for {kind} at {where}", edits),
            where,
        )


def half_weights(job: Job, note: Note) -> Iterator[Offer]:
    """Of a model that is not trained."""
    if not note["is_wide"] or any(
        one["weights"] == note["weights"] for one in job.passes(trained=True)
    ):
        return
    dtype = "torch.bfloat16" if job.has_bfloat16 else "torch.float16"
    for source in job.sources():
        for call in all_of(ast.Call, source.tree):
            is_model = re.search(r"Model|For[A-Z]|Pipeline", source.of(call.func))
            if name_of(call) in ("from_pretrained", "from_config") and is_model:
                name = "dtype" if keyword_of(call, "dtype") else "torch_dtype"
                edits = source.set_argument(call, name, dtype) + source.importing(
                    "torch", "import torch", call
                )
                change = Change(f"{name}={dtype} at {source.at(call)}", edits)
                yield Offer("half-weights", change, "load", bytes=note["weights"])
                return
    source, statement, name = maker_of(job, note["names"])
    value = source.assignments(name, source.scope_of(statement))
    if value and isinstance(value[-1][1], ast.Call):
        made = value[-1][1]
        while name_of(made) in ("cuda", "to", "eval") and isinstance(made.func.value, ast.Call):  # type: ignore[attr-defined]
            made = made.func.value  # type: ignore[attr-defined]
        edits = source.suffix(made, f".to({dtype})")
        edits += source.after(
            statement, f'{name}.forward = torch.autocast("cuda", {dtype})({name}.forward)'
        )
        edits += source.importing("torch", "import torch", statement)
        change = Change(f"{name} in {dtype} at {source.at(statement)}", edits)
        yield Offer("half-weights", change, "load", bytes=note["weights"])


def shard(job: Job, note: Note) -> Iterator[Offer]:
    source, call = job.call_of(note)
    # Sharded weights are saved by all ranks together, which this does not arrange.
    saves = any(re.search(r"state_dict\(|\.save\(", one.text) for one in job.sources())
    if name_of(call) not in ("DistributedDataParallel", "DDP") or saves or not call.args:
        return
    options = "auto_wrap_policy=size_based_auto_wrap_policy, use_orig_params=True"
    wrapper = f"FSDP({source.of(call.args[0])}, {options})"
    edits = source.replace(call, wrapper)
    edits += source.importing(
        "FSDP", "from torch.distributed.fsdp import FullyShardedDataParallel as FSDP", call
    )
    edits += source.importing(
        "size_based_auto_wrap_policy",
        "from torch.distributed.fsdp.wrap import size_based_auto_wrap_policy",
        call,
    )
    change = Change(f"FSDP in place of DDP at {source.at(call)}", edits)
    yield Offer("shard", change, parts=note["values"]["ranks"])
