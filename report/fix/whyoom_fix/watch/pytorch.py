"""PyTorch's passes: which are followed by backward, what they take, and what else they change."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import threading
import weakref
from collections.abc import Mapping
from typing import Any, Iterator

from . import card, graph, modules
from .libraries import call
from .notes import (
    INSTALLED,
    Watcher,
    before,
    frames,
    length_of,
    note,
    place_of,
    stack,
    turns_to_come,
    users_frames,
)

MOST_PASSES = 24  # that are looked at closely

torch: Any = None
calls: list[modules.Call] = []  # under way
passes: set[Any] = set()
models: weakref.WeakSet[Any] = weakref.WeakSet()
loaders: list[dict[str, Any]] = []  # by their last use
depth = 0
backwards = 0
highest = 0
in_inference = False
draws = False
most_nodes = 0


def tensors_in(value: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (list, tuple, Mapping)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(item)


def follow_peak() -> None:
    global highest
    peak = torch.cuda.max_memory_allocated()
    if peak > highest:
        highest = peak
        note_latest("peak", in_inference=in_inference)


latest: dict[str, Any] = {}


def note_latest(kind: str, **fields: Any) -> None:
    if latest.get(kind, (None, 0))[0] != fields:
        turn = latest.get(kind, (None, 0))[1] + 1
        latest[kind] = fields, turn
        note(kind, turn=turn, **fields)


def random_state() -> bytes:
    states = [torch.get_rng_state(), torch.cuda.get_rng_state()]
    return b"".join(bytes(state.tolist()) for state in states)


def buffer_versions(model: Any) -> list[tuple[int, int]]:
    return [(id(one), one._version) for one in model.buffers() if not one.is_inference()]


def callers_place() -> dict[str, Any] | None:
    frame = next(one for one in frames() if "whyoom_fix" not in one.f_code.co_filename)
    return None if INSTALLED.search(frame.f_code.co_filename) else place_of(frame)


def measured(real: Any, module: Any, given: Any, named: Any) -> Any:
    this = modules.Call(module, callers_place())
    calls[-1].inner.append(this)
    number = len(passes)
    calls.append(this)
    at_first = torch.cuda.memory_allocated()
    try:
        output = real(module, *given, **named)
    finally:
        calls.pop()
    this.kept = torch.cuda.memory_allocated() - at_first
    for one in tensors_in(output):
        this.output += one.numel() * one.element_size()
        if one.grad_fn is not None:
            one.register_hook(lambda _: note("used", number=number))
    return output


def close_look(real: Any, model: Any, given: Any, named: Any, batch: int | None) -> Any:
    state, versions = random_state(), buffer_versions(model)
    calls[:] = [modules.Call(None, None)]
    try:
        output = measured(real, model, given, named)
    finally:
        outer = calls.pop()
    with contextlib.suppress(Exception):
        this = outer.inner[0]
        kept = {one.module: one.kept for one in this.walk()}
        matching = [one for one in loaders if one["batch_size"] == batch] or loaders
        types = {str(one.dtype) for one in model.parameters()}
        is_by_sample = isinstance(output, torch.Tensor) and output.shape[:1] == (batch,)
        note(
            "pass",
            number=len(passes),
            stack=stack(),
            is_direct=this.place is not None,
            batch=batch,
            turns=turns_to_come(),
            loader=matching[-1] if matching else None,
            bytes=this.kept,
            has_graph=any(one.requires_grad for one in tensors_in(output))
            or this.kept > this.output,
            has_grad=torch.is_grad_enabled(),
            is_by_sample=is_by_sample,
            draws=random_state() != state,
            updates=buffer_versions(model) != versions,
            is_wide="torch.float32" in types and not torch.is_autocast_enabled(),
            weights=sum(one.numel() * one.element_size() for one in model.parameters()),
            names=modules.names_of(model, model),
            switches=modules.switches_in(model, kept),
            rows=list(modules.rows_of_blocks(this, this.kept, model)),
        )
    return output


def watch_calls(module_class: Any) -> None:
    real = module_class.__call__

    @functools.wraps(real)
    def watched(module: Any, *given: Any, **named: Any) -> Any:
        global depth, in_inference
        if threading.current_thread() is not threading.main_thread():
            return real(module, *given, **named)
        if calls:
            return measured(real, module, given, named)
        first = next((one for one in tensors_in([given, named]) if one.dim()), None)
        if depth or first is None or not torch.cuda.is_initialized():
            return real(module, *given, **named)
        follow_peak()
        own = users_frames()
        where = tuple((one.f_code, one.f_lasti) for one in own[:3])
        key = type(module), where, torch.is_grad_enabled(), first.numel().bit_length()
        has_weights = next(module.parameters(), None) is not None
        if has_weights:
            in_inference = not torch.is_grad_enabled()
            models.add(module)
        depth += 1
        try:
            if key in passes or len(passes) >= MOST_PASSES or not has_weights:
                return real(module, *given, **named)
            passes.add(key)
            return close_look(real, module, given, named, len(first))
        finally:
            depth -= 1
            follow_peak()

    module_class.__call__ = watched

    @before(torch, "compile")
    def _(*_: Any, **__: Any) -> None:
        module_class.__call__ = real  # or it would be compiled too


def describe_variable(value: Any) -> dict[str, Any] | None:
    inside = list(tensors_in(value))
    if not inside:
        return {"kind": "plain"} if isinstance(value, (int, float, str)) else None
    is_tensor = isinstance(value, torch.Tensor)
    is_table = isinstance(value, Mapping) and all(map(torch.is_tensor, value.values()))
    is_row = isinstance(value, (list, tuple)) and all(map(torch.is_tensor, value))
    rows = {len(one) if one.dim() else 0 for one in inside}
    return {
        "kind": "tensor" if is_tensor else "table" if is_table else "row" if is_row else "mixed",
        "rows": rows.pop() if len(rows) == 1 else None,
        "has_graph": any(one.grad_fn is not None for one in inside),
    }


def note_backward(loss: Any, retains: bool) -> dict[str, Any]:
    global most_nodes
    described = graph.describe(loss.grad_fn, in_full=backwards == 1)
    most_nodes = max(most_nodes, described["nodes"])
    note_latest("nodes", most=most_nodes)
    if backwards <= 4:
        frame = users_frames()[0]
        variables = {name: describe_variable(value) for name, value in frame.f_locals.items()}
        if sys.version_info < (3, 13) and frame.f_code.co_flags & inspect.CO_OPTIMIZED:
            frame.f_locals.clear()
        known = {name: one for name, one in variables.items() if one}
        note("backward", stack=stack(), variables=known, retains=retains)
    return described


def watch_backward() -> None:
    real = torch.autograd.backward
    trained: dict[int, int] = {}

    @functools.wraps(real)
    def backward(losses: Any, *given: Any, **named: Any) -> Any:
        global backwards, depth, in_inference
        if depth:
            return real(losses, *given, **named)
        backwards += 1
        in_inference = False
        is_sampled = backwards <= 32 or backwards & (backwards - 1) == 0
        described: dict[str, Any] = {}
        if is_sampled:
            with contextlib.suppress(Exception):
                retains = given[1] if len(given) > 1 else named.get("retain_graph")
                described = note_backward(next(tensors_in(losses)), bool(retains))
        depth += 1
        try:
            real(losses, *given, **named)
        finally:
            depth -= 1
        if backwards == 1:
            note("graph", **described)
        if torch.cuda.is_initialized():
            follow_peak()
        for model in models if is_sampled else ():
            trained.update((id(p), p.numel()) for p in model.parameters() if p.grad is not None)
        note_latest("trained", elements=sum(trained.values()))
        return None

    torch.autograd.backward = backward


def watch(module: Any) -> None:
    global torch
    torch = module
    card.pretend(torch.cuda)
    watch_calls(torch.nn.Module)
    watch_backward()
    made: dict[int, dict[str, Any]] = {}

    @before(torch.utils.data.DataLoader, "__init__")
    def _(loader: Any, dataset: Any = None, batch_size: Any = 1, *_: Any, **named: Any) -> None:
        made[id(loader)] = {
            "callee": type(loader).__name__,
            "stack": stack(),
            "is_direct": callers_place() is not None,
            "batch_size": batch_size,
            "samples": length_of(dataset),
            "has_workers": bool(named.get("num_workers")),
        }
        note("loader", values={"batch_size": batch_size})

    @before(torch.utils.data.DataLoader, "__iter__")
    def _(loader: Any) -> None:
        own = made[id(loader)]
        # Accelerate and Lightning make a loader anew, on the same data.
        alike = [one for one in made.values() if one["samples"] == own["samples"]]
        own = own if own["is_direct"] else next((one for one in alike if one["is_direct"]), own)
        loaders[:] = [*(one for one in loaders[-8:] if one is not own), own]

    @before(torch.optim.Optimizer, "__init__")
    def _(optimizer: Any, _: Any, defaults: dict[str, Any]) -> None:
        call("optimizer", type(optimizer).__name__, **defaults)

    @before(torch.nn.parallel.DistributedDataParallel, "__init__")
    def _(wrapper: Any, *_: Any, **__: Any) -> None:
        call("replicas", type(wrapper).__name__, ranks=torch.distributed.get_world_size())


def watch_decoder(module: Any) -> None:
    """A pipeline calls `decode`, and not the autoencoder itself."""

    @before(module.AutoencoderKL, "decode")
    def _(model: Any, latents: Any, *_: Any, **__: Any) -> None:
        if not torch.is_grad_enabled():
            note("decoder", batch=len(latents), switches=modules.switches_in(model, {}))


WATCHERS: dict[str, Watcher] = {
    "torch": watch,
    "diffusers.models.autoencoders.autoencoder_kl": watch_decoder,
}
