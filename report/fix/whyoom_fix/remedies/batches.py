"""Fewer samples at once, where nothing is accumulated."""

from __future__ import annotations

import ast
import contextlib
import re
from typing import Iterator

from ..job import Change, Job, Note, Offer, halvings
from ..settings import Setter, Tracer, configurations, first, setter_of
from ..source import NoPlace, Source, all_of, keyword_of, name_of

BATCH = re.compile(r"(?i)(\w+_)?(bs|bsz|b|batch|batch_?size|n_batch|chunk(_size)?)")
MAKERS = re.compile(r"rand\w*|zeros|ones|empty|full|normal|uniform|integers|standard_normal|split")


def why_chunks_differ(note: Note) -> str:
    if note["updates"]:
        return "batch normalisation is in training mode, and sees smaller batches"
    return "the model draws other random numbers" if note["draws"] else ""


def evaluation(job: Job, note: Note) -> Iterator[Offer]:
    loader = note["loader"]
    others = [one["loader"] for one in job.passes(trained=True)]
    if (
        not loader
        or not loader["is_direct"]
        or loader in others
        or loader["batch_size"] != note["batch"]
    ):
        return
    batch = loader["batch_size"]
    is_even = loader["samples"] is not None and (
        loader["samples"] % batch == 0 or loader["samples"] < batch
    )
    differs = why_chunks_differ(note) or ("" if is_even else "a mean over batches may shift")
    setter = setter_of(job, loader, "batch_size", 1)
    for parts in halvings(batch):
        expects = {"loader": {"batch_size": batch // parts}}
        yield Offer(
            "evaluation-batch", setter(batch // parts), "loader", parts, differs, expects=expects
        )


def in_chunks(job: Job, note: Note) -> Iterator[Offer]:
    if not (note["is_direct"] and note["is_by_sample"]):
        return
    source, call = job.call_of(note)
    trained = [one["stack"][0] for one in job.passes(trained=True) if one["stack"]]
    if len(call.args) != 1 or call.keywords or note["stack"][0] in trained:
        return
    part, model = source.fresh("part"), source.of(call.func)
    given = call.args[0]
    for parts in halvings(note["batch"]):
        size = note["batch"] // parts
        edits = source.suffix(given, f".split({size})")
        edits += source.replace(call.func, f"torch.cat([{model}({part}) for {part} in ")
        opening = source.text.index("(", source.end(call.func))
        edits += [edits[-1]._replace(begin=opening, end=opening + 1, text="")]
        edits += [edits[-1]._replace(begin=source.end(call) - 1, end=source.end(call), text="])")]
        edits += source.importing("torch", "import torch", call)
        change = Change(f"call {model} on {size} samples at a time at {source.at(call)}", edits)
        yield Offer("evaluation-batch", change, source.at(call), parts, why_chunks_differ(note))


def fewer_sequences(job: Job, note: Note) -> Iterator[Offer]:
    source, call = job.call_of(note)
    if (
        name_of(call) != "generate"
        or keyword_of(call, "return_dict_in_generate")
        or note["padding"] is None
    ):
        return
    at = source.fresh("at")
    spread = keyword_of(call, None)
    given = [
        *call.args[:1],
        *(one.value for one in call.keywords if one.arg in note["by_sequence"]),
    ]
    is_spread = spread is not None and any(
        not keyword_of(call, name) for name in note["by_sequence"]
    )
    if is_spread and spread:
        rows = f"next(iter({source.of(spread.value)}.values()))"
    elif given and isinstance(given[0], (ast.Name, ast.Attribute, ast.Subscript)):
        rows = source.of(given[0])
    else:
        return
    for parts in halvings(note["batch"]):
        size = note["batch"] // parts
        piece = f"[{at}:{at} + {size}]"
        edits = [edit for one in given for edit in source.suffix(one, piece)]
        if is_spread and spread:
            edits += source.wrap(spread.value, f"{{k: v{piece} for k, v in ", ".items()}")
        edits += source.wrap(
            call,
            f"pad_sequence([row for {at} in range(0, len({rows}), {size}) for row in ",
            f"], batch_first=True, padding_value={note['padding']})",
        )
        edits += source.importing(
            "pad_sequence", "from torch.nn.utils.rnn import pad_sequence", call
        )
        change = Change(
            f"generate {size} of the {note['batch']} sequences at a time at {source.at(call)}",
            edits,
        )
        differs = "sampling draws other random numbers" if note["samples"] else ""
        yield Offer("fewer-sequences", change, "", parts, differs)


def by_name(job: Job, batch: int) -> Setter:
    for source in job.sources():
        for node in all_of(ast.expr, source.tree):
            if isinstance(getattr(node, "ctx", None), ast.Load) and BATCH.fullmatch(name_of(node)):
                with contextlib.suppress(NoPlace):
                    return first(Tracer(job, batch).trace(source, node, name_of(node), []))
    raise NoPlace


def by_first_dimension(job: Job, batch: int, frames: list[Note]) -> Setter:
    """Where the loop makes or cuts its batches."""
    for frame in frames:
        source = job.source(frame["file"])
        loop = source.loop_of(source.on_line(ast.stmt, frame["line"])[-1])
        nodes = []
        for call in all_of(ast.Call, loop) if loop else ():
            shapes = [one.elts[0] for one in call.args if isinstance(one, ast.Tuple) and one.elts]
            if MAKERS.fullmatch(name_of(call)):
                nodes += [n for n in shapes or call.args[:1] if getattr(n, "value", None) == batch]
        if nodes:
            return replacing(source, nodes, batch)
    raise NoPlace


def replacing(source: Source, nodes: list[ast.expr], batch: int) -> Setter:
    return lambda new: Change(
        f"the batch from {batch} to {new} at {source.at(nodes[0])}",
        [edit for node in nodes for edit in source.replace(node, str(new))],
    )


def steps_through_data(job: Job) -> bool:
    """Whether a batch's size is only how much of the data is taken at once."""
    for source in job.sources():
        for call in all_of(ast.Call, source.tree):
            size = (
                call.args[2:3]
                if name_of(call) == "range"
                else call.args[:1] * (name_of(call) == "split")
            )
            if size and BATCH.fullmatch(name_of(size[0])):
                return True
    return False


def written_batches(job: Job) -> Iterator[int]:
    """For a job whose batch the recorder could not tell: what is set under such a name."""
    pairs = [(o["name"], o["value"]) for one in job.all("options") for o in one["options"]]
    pairs += [(e.path[-1], e.value) for file in configurations(job) for e in file.entries]
    for source in job.sources():
        for one in all_of(ast.stmt, source.tree):
            if isinstance(one, (ast.Assign, ast.AnnAssign)) and one.value:
                target = one.targets[0] if isinstance(one, ast.Assign) else one.target
                pairs += [(name_of(target), n.value) for n in all_of(ast.Constant, one.value)]
    return (value for name, value in pairs if BATCH.fullmatch(name) and type(value) is int)


def smaller(job: Job, _: None) -> Iterator[Offer]:
    trained = job.passes(trained=True)
    passes = trained or job.passes(trained=False)
    if job.all("trainer") or job.all("keras-fit"):
        return
    seen = [*job.all("generate"), *passes, *job.failures]
    seen += [{"batch": one, "stack": []} for one in written_batches(job)]
    for note in (one for one in seen if (one["batch"] or 0) > 1):
        batch, loader = note["batch"], note.get("loader")
        with contextlib.suppress(NoPlace):
            if loader and loader["is_direct"] and loader["batch_size"]:
                batch, setter = (
                    loader["batch_size"],
                    setter_of(job, loader, "batch_size", 1, "batch_size"),
                )
            else:
                try:
                    setter = by_name(job, batch)
                except NoPlace:
                    setter = by_first_dimension(job, batch, note["stack"])
            is_inference = passes and not job.all("backward") and steps_through_data(job)
            for parts in halvings(batch):
                if is_inference:
                    yield Offer(
                        "evaluation-batch",
                        setter(batch // parts),
                        "batch",
                        parts,
                        why_chunks_differ(passes[0]),
                    )
                else:
                    yield Offer("smaller-batch", setter(batch // parts), "batch", parts)
            return
