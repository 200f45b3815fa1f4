"""Changes to a training step that the user wrote out."""

from __future__ import annotations

import ast
import re
from typing import Any, Iterator

from ..job import Change, Job, Note, Offer, divisors, halvings
from ..source import Edit, NoPlace, Source, all_of, name_of, names_in

DRAWS = re.compile(r"\b(rand\w*|dropout\w*|normal_?|bernoulli_?|multinomial|r?sample|gumbel\w*)\(")


def why_parts_differ(job: Job) -> str:
    passes = job.passes(trained=True)
    if not passes:
        return "the model's layers could not be looked at"
    if any(one["updates"] for one in passes):
        return "batch normalisation, or another running statistic, sees smaller batches"
    return "dropout draws other random numbers" if any(one["draws"] for one in passes) else ""


class Step:
    """The statements from the first call of a model to backward."""

    def __init__(self, job: Job, note: Note) -> None:
        if job.all("lightning") or job.all("trainer"):
            raise NoPlace
        self.source, self.backward = job.call_of({**note, "callee": "backward"})
        source = self.source
        if name_of(self.backward) != "backward":
            raise NoPlace
        self.last: ast.stmt = source.enclosing(self.backward, ast.stmt)
        block = source.block_of(self.last)
        block = block[: block.index(self.last) + 1]
        lines = [
            frame["line"]
            for one in job.passes(trained=True)
            for frame in one["stack"]
            if frame["file"] == note["stack"][0]["file"]
        ]
        self.variables: dict[str, Any] = note["variables"]
        recorded = {name for name, one in self.variables.items() if one.get("has_graph")}
        starts = [
            one
            for one in block
            if "zero_grad" not in source.of(one)
            and (
                any(one.lineno <= line <= (one.end_lineno or 0) for line in lines)
                or names_in([one], ast.Store) & recorded
                or one is self.last
            )
        ]
        self.statements = block[block.index(starts[0]) :]
        self.batch = next((one["batch"] for one in job.passes(trained=True)), None)

    def loss(self) -> ast.expr:
        """Of `loss.backward()`, `scaler.scale(loss).backward()` or `accelerator.backward(loss)`."""
        call = self.backward
        if not isinstance(call.func, ast.Attribute):
            raise NoPlace
        owner = call.func.value
        if call.args and self.variables.get(name_of(owner), {}).get("kind") != "tensor":
            return call.args[0]
        return owner.args[0] if isinstance(owner, ast.Call) and name_of(owner) == "scale" else owner

    def read_later(self, names: set[str]) -> set[str]:
        source = self.source
        later = [
            one
            for one in all_of(ast.Name, source.scope_of(self.last))
            if source.begin(one) > source.end(self.last)
            and source.scope_of(one) is source.scope_of(self.last)
        ]
        found = set()
        for name in names:
            uses = [one for one in later if one.id == name]
            # An assignment's value is read before its target is set.
            uses.sort(
                key=lambda one: (
                    source.begin(source.enclosing(one, ast.stmt)),
                    isinstance(one.ctx, ast.Store),
                )
            )
            if uses and isinstance(uses[0].ctx, ast.Load):
                found.add(name)
        return found


def removing(source: Source, statement: ast.stmt) -> list[Edit]:
    """One that has another after it."""
    block = source.block_of(statement)
    following = block[block.index(statement) + 1]
    if "#" in source.text[source.end(statement) : source.begin(following)]:
        raise NoPlace
    return [Edit(source, source.begin(statement), source.begin(following), "")]


def accumulate(job: Job, note: Note) -> Iterator[Offer]:
    """Runs forward and backward on one part of the batch at a time. All else sees whole steps."""
    step = Step(job, note)
    source, variables = step.source, step.variables
    resets = [one for one in step.statements if name_of(getattr(one, "value", one)) == "zero_grad"]
    body = [one for one in step.statements if one not in resets]
    jumps = (ast.Continue, ast.Break, ast.Return, ast.Yield)
    if (
        not step.batch
        or note["retains"]
        or any(isinstance(one, jumps) for one in all_of(ast.AST, *body))
    ):
        return
    made = names_in(body, ast.Store)
    counted = names_in([one.target for one in all_of(ast.AugAssign, *body)], ast.Store)
    inputs = [
        name
        for name in dict.fromkeys(
            one.id for one in sorted(all_of(ast.Name, *body), key=source.begin)
        )
        if name not in made
        and variables.get(name, {}).get("rows") == step.batch
        and variables[name]["kind"] != "mixed"
    ]
    has_effects = any(isinstance(one, ast.Expr) for one in body[:-1]) or any(
        not variables.get(name, {}).get("has_graph") for name in counted
    )
    if not inputs or has_effects or any(variables[name]["has_graph"] for name in inputs):
        return
    reduction = next((one.get("reduction") for one in job.all("graph")), None)
    start, share = source.fresh("start"), source.fresh("share")
    first = inputs[0]
    rows = {"tensor": first, "row": f"{first}[0]", "table": f"next(iter({first}.values()))"}
    whole = f"len({rows[variables[first]['kind']]})"
    size = source.fresh("MICRO_BATCH")
    piece = f"[{start}:{start} + {size}]"

    edits: list[Edit] = []
    before, inside, after = [source.of(one) for one in resets], [], []
    for one in resets:
        edits += removing(source, one)
    for node in all_of(ast.Name, *body):
        if node.id in inputs:
            edits += source.replace(node, source.fresh(node.id + "_part"))
    cuts = {
        "tensor": "{0}{1}",
        "row": "[t{1} for t in {0}]",
        "table": "{{k: v{1} for k, v in {0}.items()}}",
    }
    opening = [
        f"{source.fresh(name + '_part')} = {cuts[variables[name]['kind']].format(name, piece)}"
        for name in inputs
    ]
    weight = ""
    if reduction != "sum":
        opening.append(f"{share} = min({size}, {whole} - {start}) / {whole}")
        weight = f" * {share}"
        loss = step.loss()
        is_owner = (
            loss is getattr(step.backward.func, "value", None)
            and source.text[source.end(loss)] != ")"
        )
        is_sum = not isinstance(loss, (ast.Name, ast.Attribute, ast.Call, ast.Subscript))
        edits += source.wrap(
            loss, "(" * (is_owner + is_sum), ")" * is_sum + weight + ")" * is_owner
        )
    for name in sorted(step.read_later(made)):
        variable = variables.get(name, {})
        parts = source.fresh(name + "_parts")
        if variable.get("kind") != "tensor" or variable["rows"] not in (0, step.batch):
            # Of a model's output, a script mostly goes on to read the loss.
            reads = re.findall(rf"\b{name}\b(\.\w+)?", source.text[source.end(step.last) :])
            if set(reads) != {".loss"}:
                return
            name, variable = f"{name}.loss", {"rows": 0}
        is_scalar = variable["rows"] == 0
        before.append(f"{parts} = []")
        inside.append(f"{parts}.append({name}.detach(){weight * is_scalar})")
        after.append(f"{name} = {'sum' if is_scalar else 'torch.cat'}({parts})")
        edits += [] if is_scalar else source.importing("torch", "import torch", step.last)
    edits += source.surround(body[0], step.last, before=opening)
    differs = why_parts_differ(job)
    if not differs and any(DRAWS.search(source.of(one)) for one in body):
        differs = "the step draws other random numbers"
    for parts_count in divisors(step.batch) or halvings(step.batch):
        micro = step.batch // parts_count
        header = [*before, f"{size} = {micro}", f"for {start} in range(0, {whole}, {size}):"]
        change = Change(
            f"accumulate gradients over {parts_count} parts of {micro}, for each batch of "
            f"{step.batch}, at {source.at(body[0])}",
            outermost(source.surround(body[0], step.last, header, after, inside)) + edits,
        )
        yield Offer("accumulate", change, "batch", parts_count, differs, reductions=("mean", "sum"))


def outermost(edits: list[Edit]) -> list[Edit]:
    """Also where another edit surrounds the same statements."""
    return [one._replace(rank=one.rank + (1 if one.rank < -(2**29) else -1)) for one in edits]


def autocast(job: Job, note: Note) -> Iterator[Offer]:
    step = Step(job, note)
    source = step.source
    if not job.has_bfloat16 or not any(one["is_wide"] for one in job.passes(trained=True)):
        return
    forward = [one for one in step.statements[:-1] if "zero_grad" not in source.of(one)] or [
        step.last
    ]
    header = 'with torch.autocast("cuda", dtype=torch.bfloat16):'
    edits = source.surround(forward[0], forward[-1], before=[header])
    edits += source.importing("torch", "import torch", step.last)
    yield Offer(
        "mixed-precision", Change(f"torch.autocast to bfloat16 at {source.at(forward[0])}", edits)
    )
