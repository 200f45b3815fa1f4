"""Computing a model in pieces: by its library's own switch, or block by block."""

from __future__ import annotations

import ast
import contextlib
import math
import re
from typing import Iterator

from ..job import Change, Job, Note, Offer
from ..source import NoPlace, Source

ARGUMENTS = {
    "gradient_checkpointing_enable": 'gradient_checkpointing_kwargs={"use_reentrant": False}',
    "enable_gradient_checkpointing": "",
    "set_grad_checkpointing": "",
}


def maker_of(job: Job, names: list[Note]) -> tuple[Source, ast.stmt, str]:
    """The statement after which a module has one of these names, and that name."""
    for one in names:
        with contextlib.suppress(NoPlace):
            source, line = job.source(one["at"]["file"]), one["at"]["line"]
            is_attribute = one["name"].startswith("self.")
            statement = source.on_line(ast.FunctionDef if is_attribute else ast.stmt, line)[-1]
            target = re.findall(r"^(?:self\.)?\w+", one["name"])[0]
            for made, _ in reversed(source.assignments(target, source.scope_of(statement))):
                if is_attribute or made.lineno < line:
                    return source, made, one["name"]
    raise NoPlace


def switching(job: Job, switch: Note, arguments: str = "") -> Change:
    source, statement, name = maker_of(job, switch["names"])
    call = f"{name}.{switch['method']}"
    return Change(
        f"{call}() after {source.at(statement)}", source.after(statement, f"{call}({arguments})")
    )


def differs(note: Note) -> str:
    return "running statistics are updated twice in each step" if note["updates"] else ""


def by_switch(job: Job, note: Note) -> Iterator[Offer]:
    for switch in note["switches"]:
        method = switch["method"]
        is_trainers = job.all("trainer") and method == "gradient_checkpointing_enable"
        if method in ARGUMENTS and not is_trainers:
            change = switching(job, switch, ARGUMENTS[method])
            yield Offer(
                "checkpoint", change, slot_of(note), differs=differs(note), bytes=switch["bytes"]
            )


def slot_of(note: Note) -> str:
    return f"the model of {note['weights']} bytes"


def at_the_call(job: Job, row: Note) -> Change:
    source, call = job.call_at(row["at"])
    opening = source.text.index("(", source.end(call.func))
    is_broken = source.text[opening + 1] in "\r\n"
    edits = source.wrap(call.func, "checkpoint(", "")
    edits += [
        edit._replace(end=opening + 1)
        for edit in source.between(opening, opening, "," + " " * (not is_broken), "")
    ]
    edits += source.add_argument(call, "use_reentrant=False")
    edits += source.importing("checkpoint", "from torch.utils.checkpoint import checkpoint", call)
    return Change(f"{source.of(call.func)} at {source.at(call)}", edits)


def after_it_is_made(job: Job, row: Note) -> Change:
    """Its names in a state_dict stay as they are."""
    source, statement, name = maker_of(job, row["names"])
    function = "checkpoint_sequential" if "layers" in row else "checkpoint"
    if "layers" in row:
        # A segment must not begin with a layer that overwrites its input.
        layers = row["layers"]
        counts = [n for n in range(2, len(layers) // 2 + 1) if all(layers[:: len(layers) // n][:n])]
        if not counts:
            raise NoPlace
        count = min(counts, key=lambda n: abs(n - math.sqrt(len(layers)) - 1))
        lines = [f"{name}.forward = partial({function}, {name}, {count}, use_reentrant=False)"]
    else:
        each = source.fresh("block") if row["is_list"] else name
        lines = [f"{each}.forward = partial(checkpoint, {each}.forward, use_reentrant=False)"]
        if row["is_list"]:
            lines = [f"for {each} in {name}:", source.unit + lines[0]]
    edits = source.after(statement, *lines)
    edits += source.importing("partial", "from functools import partial", statement)
    edits += source.importing(function, f"from torch.utils.checkpoint import {function}", statement)
    return Change(f"{name} after {source.at(statement)}", edits)


def by_block(job: Job, note: Note) -> Iterator[Offer]:
    found = []
    for row in sorted(note["rows"], key=lambda row: -int(row["bytes"]))[:6]:
        with contextlib.suppress(NoPlace):
            found.append(
                (row, at_the_call(job, row) if row.get("at") else after_it_is_made(job, row))
            )
    if found:
        whole = sum((change for _, change in found), Change())
        more = f", and {len(found) - 2} more" if len(found) > 2 else ""
        whole.text = "torch.utils.checkpoint for " + ", ".join(c.text for _, c in found[:2]) + more
        size = sum(row["bytes"] for row, _ in found)
        yield Offer("checkpoint", whole, slot_of(note), differs=differs(note), bytes=size)


def tiling(job: Job, note: Note) -> Iterator[Offer]:
    for switch in note["switches"]:
        if switch["method"] == "enable_slicing" and note["batch"] > 1:
            yield Offer("slicing", switching(job, switch), parts=note["batch"])
        if switch["method"] == "enable_tiling":
            yield Offer(
                "tiling", switching(job, switch), differs="tiles are blended at their seams"
            )
