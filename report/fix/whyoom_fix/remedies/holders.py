"""Waste: changes at the line that keeps what the job no longer needs."""

from __future__ import annotations

import ast
import re
from typing import Any, Iterator, Tuple

from ..job import Change, Job, Note, Offer
from ..source import FUNCTIONS, Edit, NoPlace, Source, all_of, keyword_of, name_of, names_in

Held = Tuple[Any, Any]  # a failure, and one of its holders
STORING = {"append", "appendleft", "add", "insert", "put", "update", "setdefault", "push"}
NO_TENSOR = {"item", "tolist", "numpy", "len", "int", "float", "str", "time", "perf_counter"}


def no_grad(job: Job, note: Note) -> Iterator[Offer]:
    if not (note["has_grad"] and note["has_graph"]):
        return
    trained = [(f["file"], f["line"]) for one in job.passes(trained=True) for f in one["stack"]]
    # The innermost line that training does not share.
    for frame in note["stack"]:
        if (frame["file"], frame["line"]) in trained:
            continue
        source = job.source(frame["file"])
        statement = source.on_line(ast.stmt, frame["line"])[-1]
        scope = source.scope_of(statement)
        if any(name_of(call) in ("grad", "backward") for call in all_of(ast.Call, statement)):
            return
        if (
            "autograd.grad" in source.of(scope)
            if scope is not source.tree
            else "autograd.grad" in source.text
        ):
            return
        edits = source.surround(statement, statement, before=["with torch.no_grad():"])
        edits += source.importing("torch", "import torch", statement)
        change = Change(f"torch.no_grad() at {source.at(statement)}", edits)
        yield Offer("no-grad", change, source.at(statement), bytes=note["bytes"])
        return


def statement_of(job: Job, holder: Note) -> tuple[Source, ast.stmt]:
    """The one that stores into it."""
    frame = holder["kept_at"]
    if not frame or not frame["line"]:
        raise NoPlace
    source = job.source(frame["file"])
    found = [one for one in source.on_line(ast.stmt, frame["line"]) if not hasattr(one, "body")]
    last = re.findall(r"\w+", re.sub(r"\[.*?\]", "", holder["path"]))[-1]
    found = [one for one in found if re.search(rf"\b{last}\b", source.of(one))] or found
    for one in found or source.on_line(ast.FunctionDef, frame["line"] + 1)[-1:]:
        return source, one
    raise NoPlace


def stored_by(job: Job, source: Source, statement: ast.stmt) -> list[ast.expr]:
    """The parts of what it stores that may be tensors."""
    plain = {
        name
        for note in job.all("backward")
        for name, variable in note["variables"].items()
        if variable["kind"] == "plain"
    }
    for loop in all_of(ast.For, source.tree):
        if name_of(loop.iter) in ("range", "trange", "enumerate"):
            plain |= names_in([getattr(loop.target, "elts", [loop.target])[0]], ast.Store)

    def parts(node: ast.expr) -> list[ast.expr]:
        if isinstance(node, (ast.Tuple, ast.List, ast.Dict)):
            items = node.values if isinstance(node, ast.Dict) else node.elts
            return [part for item in items for part in parts(item)]
        if isinstance(node, ast.IfExp):
            return parts(node.body) + parts(node.orelse)
        if isinstance(node, (ast.ListComp, ast.DictComp)):
            return parts(node.value if isinstance(node, ast.DictComp) else node.elt)
        if isinstance(node, ast.Call) and name_of(node) == "dict":
            return [part for one in node.keywords for part in parts(one.value)]
        is_plain = name_of(node) in NO_TENSOR or names_in([node]) <= plain
        return [] if is_plain or isinstance(node, ast.JoinedStr) else [node]

    unpacks = any(isinstance(one, ast.Tuple) for one in getattr(statement, "targets", ()))
    if isinstance(statement, (ast.Assign, ast.AugAssign, ast.AnnAssign)) and not unpacks:
        return parts(statement.value) if statement.value else []
    calls = [one for one in all_of(ast.Call, statement) if name_of(one) in STORING and one.args]
    return parts(calls[0].args[-1]) if calls else []


def is_never_read(job: Job, source: Source, statement: ast.stmt, holder: Note) -> bool:
    name = re.findall(r"\w+", re.sub(r"\[.*?\]", "", holder["path"]))[-1]
    has_effects = any(
        name_of(one) not in (*STORING, "len", "detach", "clone")
        for one in all_of(ast.Call, statement)
    )
    return not has_effects and not any(
        name_of(node) == name
        and isinstance(getattr(node, "ctx", None), ast.Load)
        and statement not in other.around(node)
        for other in job.sources()
        for node in all_of(ast.expr, other.tree)
    )


def keep_less(job: Job, held: Held) -> Iterator[Offer]:
    failure, holder = held
    source, statement = statement_of(job, holder)
    path, where = holder["path"], source.at(statement)

    def offer(remedy: str, text: str, edits: list[Edit]) -> Offer:
        return Offer(remedy, Change(text, edits), where, bytes=holder["bytes"])

    if isinstance(statement, ast.FunctionDef):
        for cache in statement.decorator_list:
            if isinstance(cache, ast.Call) and name_of(cache) == "lru_cache":
                edits = source.replace(cache, source.of(cache.func) + "(maxsize=1)")
                yield offer("delete", f"maxsize=1 for the cache of {path} at {where}", edits)
        return
    values = stored_by(job, source, statement)
    if not values or name_of(values[0]) in ("load", "load_file"):
        return
    # What would fill the host's memory instead is only put off by a move.
    turns = max((one["turns"] for one in job.all("pass")), default=1)
    in_the_end = holder["bytes"] * max(turns / max(failure["step"], 1), 1)
    if holder["through"] == "reference" and holder["count"] > 8 and in_the_end > job.host_bytes / 2:
        if is_never_read(job, source, statement, holder):
            edits = source.replace(statement, "pass")
            yield offer("delete", f"stop filling {path}, which nothing reads, at {where}", edits)
        return

    def each(method: str) -> list[Edit]:
        def own(node: ast.expr) -> str:
            return method.replace(".detach()", "") if name_of(node) == "detach" else method

        return [edit for node in values for edit in source.suffix(node, own(node))]

    into = f"of what goes into {path} at {where}"
    if failure["framework"] == "jax":
        edits = [edit for node in values for edit in source.wrap(node, "jax.device_get(", ")")]
        edits += source.importing("jax", "import jax", statement)
        yield offer("move", f"jax.device_get {into}", edits)
    elif failure["framework"] == "tensorflow":
        yield offer("move", f".numpy() {into}", each(".numpy()"))
    elif holder["through"] == "graph":
        yield offer("detach", f".detach() {into}", each(".detach()"))
    elif holder["through"] == "view":
        yield offer("clone", f".clone() {into}", each(".detach().clone()"))
    elif holder["through"] == "reference":
        states = [one for one in all_of(ast.Call, *values) if name_of(one) == "state_dict"]
        if states and name_of(values[0]) in ("deepcopy", "state_dict"):
            copy = f'{{k: v.to("cpu", copy=True) for k, v in {source.of(states[0])}.items()}}'
            yield offer("move", f"a copy on the CPU {into}", source.replace(values[0], copy))
        elif holder["count"] > 1 or not path.isidentifier():
            yield offer("move", f".cpu() {into}", each(".detach().cpu()"))
            # What is kept beside it may meet it later, and has to be on the same device.
            beside = [one for one in source.block_of(statement) if isinstance(one, ast.Expr)]
            together = [node for one in beside for node in stored_by(job, source, one)]
            if statement in beside and len(together) > len(values):
                values = together
                yield offer("move", f".cpu() {into}, and beside it", each(".detach().cpu()"))


def load_on_the_host(job: Job, held: Held) -> Iterator[Offer]:
    _, holder = held
    source, statement = statement_of(job, holder)
    for call in all_of(ast.Call, statement):
        name = {"load": "map_location", "load_file": "device"}.get(name_of(call))
        if name and re.match(r"(\w*\.)?(torch\.)?load", source.of(call)):
            edits = (
                source.replace(call.args[1], '"cpu"')
                if len(call.args) > 1
                else source.set_argument(call, name, '"cpu"')
            )
            change = Change(f'{name}="cpu" at {source.at(call)}', edits)
            yield Offer("map-location", change, source.at(statement), bytes=holder["bytes"])


def detach_state(job: Job, held: Held) -> Iterator[Offer]:
    """A recurrent state that ties each step's graph to the last."""
    _, holder = held
    for note in job.all("backward"):
        source, call = job.call_of({**note, "callee": "backward"})
        loop = source.loop_of(call)
        if not note["retains"] or loop is None or holder["through"] != "graph":
            continue
        for one in all_of(ast.Assign, loop):
            for name in names_in(one.targets, ast.Store) & names_in([one.value]):
                kind = note["variables"].get(name, {}).get("kind")
                if kind in ("tensor", "row") and isinstance(one.targets[0], ast.Tuple):
                    cut = (
                        f"{name}.detach()"
                        if kind == "tensor"
                        else f"tuple(t.detach() for t in {name})"
                    )
                    edits = source.after(loop.body[-1], f"{name} = {cut}")
                    retain = keyword_of(call, "retain_graph")
                    edits += source.replace(retain.value, "False") if retain else []
                    change = Change(
                        f"detach {name} after each step, at {source.at(loop.body[-1])}", edits
                    )
                    differs = "gradients no longer reach earlier steps"
                    yield Offer(
                        "detach",
                        change,
                        name,
                        differs=differs,
                        bytes=holder["bytes"],
                        may_cut_graph=True,
                    )


def delete(job: Job, held: Held) -> Iterator[Offer]:
    """A variable that is not read again."""
    _, holder = held
    name = re.split(r"\W", holder["path"])[0]
    source, statement = statement_of(job, holder)
    scope, loop = source.scope_of(statement), source.loop_of(statement)
    block = (loop or scope).body
    uses = [one for one in all_of(ast.Name, scope) if one.id == name]
    own = [one for one in block if name in names_in([one], ast.Store)]
    last = [one for one in block if name in names_in([one]) or one in own]
    if (
        not own
        or own[0] is not last[0]
        or name in names_in([own[0]])
        or not isinstance(own[0], ast.Assign)
    ):
        return
    is_local = all(
        source.scope_of(one) is scope and (loop or scope) in source.around(one) for one in uses
    )
    if (
        is_local
        and not isinstance(last[-1], (ast.Return, *FUNCTIONS))
        and (loop or last[-1] is not block[-1])
    ):
        change = Change(
            f"del {name} after {source.place(source.end(last[-1]))}",
            source.after(last[-1], f"del {name}"),
        )
        yield Offer("delete", change, name, bytes=holder["bytes"])


def collect(job: Job, held: Held) -> Iterator[Offer]:
    failure, holder = held
    for frame in failure["stack"] if holder["through"] == "cycle" else ():
        source = job.source(frame["file"])
        loop = source.loop_of(source.on_line(ast.stmt, frame["line"])[-1])
        if loop is not None:
            edits = source.before(loop.body[0], "gc.collect()") + source.importing(
                "gc", "import gc", loop
            )
            change = Change(f"gc.collect() at {source.at(loop.body[0])}", edits)
            yield Offer("collect", change, bytes=holder["bytes"])
            return


def data_on_the_host(job: Job, held: Held) -> Iterator[Offer]:
    _, holder = held
    source, statement = statement_of(job, holder)
    name = holder["path"]
    values = [
        value
        for one, value in source.assignments(name, source.scope_of(statement))
        if one is statement
    ]
    if not values or not isinstance(values[0], ast.Call) or source.loop_of(statement):
        return
    value, differs = values[0], ""
    device = keyword_of(value, "device")
    if device is not None:
        move = f".to({source.of(device.value)})"
        edits = source.replace(device.value, '"cpu"')
        differs = "the CPU draws other random numbers" if "rand" in name_of(value) else ""
    elif isinstance(value.func, ast.Attribute) and name_of(value) in ("cuda", "to"):
        begin = source.text.rindex(".", 0, source.end(value.func))
        move = source.text[begin : source.end(value)]
        edits = [Edit(source, begin, source.end(value), "")]
    else:
        return
    carriers = {name}
    for one in sorted(all_of(ast.Assign, source.tree), key=source.begin):
        if (
            re.search(r"Dataset|Loader|split", name_of(one.value))
            and names_in([one.value]) & carriers
        ):
            carriers |= names_in(one.targets, ast.Store)
    for item in all_of(ast.Subscript, source.tree):
        if source.of(item.value) == name and isinstance(item.ctx, ast.Load):
            edits += source.suffix(item, move)
    for loop in all_of(ast.For, source.tree):
        if names_in([loop.iter]) & carriers and name_of(loop.iter) != "range":
            target = loop.target
            if name_of(loop.iter) in ("enumerate", "zip") and isinstance(target, ast.Tuple):
                target = target.elts[-1]
            batch = sorted(names_in([target], ast.Store))
            moved = ", ".join(one + move for one in batch)
            edits += source.before(loop.body[0], f"{', '.join(batch)} = {moved}")
    change = Change(f"keep {name} on the CPU at {source.at(statement)}, and move each batch", edits)
    yield Offer("data-on-host", change, name, differs=differs, bytes=holder["bytes"])
