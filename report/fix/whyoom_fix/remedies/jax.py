"""JAX's donation and rematerialisation, and Optax's optimizers."""

from __future__ import annotations

import ast
import re
from typing import Iterator

from ..job import Change, Job, Offer
from ..settings import argument
from ..source import Edit, Source, all_of, name_of, names_in

FLAGS = re.compile(r"train(ing)?|is_training|deterministic")


def jitted(source: Source) -> Iterator[tuple[str, ast.expr]]:
    """The name of each compiled function, and the call or decorator that makes it so."""
    for function in all_of(ast.FunctionDef, source.tree):
        for decorator in function.decorator_list:
            if re.match(r"((functools\.)?partial\()?(jax\.)?jit\b", source.of(decorator)):
                yield function.name, decorator
    for one in all_of(ast.Assign, source.tree):
        for call in all_of(ast.Call, one.value):
            if re.fullmatch(r"(jax\.)?jit", source.of(call.func)):
                yield name_of(one.targets[0]), call


def replaced_arguments(job: Job, name: str) -> list[int]:
    """Those that every call of the function overwrites with its result."""
    places: set[int] | None = None
    for source in job.sources():
        for call in all_of(ast.Call, source.tree):
            if name_of(call) == name:
                targets = getattr(source.parents[call], "targets", [])
                set_anew = [
                    source.of(one) for left in targets for one in getattr(left, "elts", [left])
                ]
                own = {place for place, one in enumerate(call.args) if source.of(one) in set_anew}
                places = own if places is None else places & own
    return sorted(places or ())


def donate(job: Job, _: None) -> Iterator[Offer]:
    for source in job.sources() if job.uses("jax") else ():
        for name, maker in jitted(source):
            places = replaced_arguments(job, name)
            if not places or "donate_arg" in source.of(maker):
                continue
            text = f"donate_argnums={places[0] if len(places) == 1 else tuple(places)}"
            if isinstance(maker, ast.Call):
                edits = source.add_argument(maker, text)
            else:
                edits = source.wrap(maker, "partial(", f", {text})")
                edits += source.importing("partial", "from functools import partial", maker)
            yield Offer("donate", Change(f"{text} for {name} at {source.at(maker)}", edits), name)


def repeated_modules(job: Job) -> Iterator[tuple[Source, ast.FunctionDef]]:
    """The `__call__` of each Flax module of which a loop makes many."""
    repeated = {
        name_of(call)
        for source in job.sources()
        for call in all_of(ast.Call, source.tree)
        if source.loop_of(call) or source.enclosing(call, ast.ListComp)
    }
    for source in job.sources():
        for kind in all_of(ast.ClassDef, source.tree):
            if kind.name in repeated and "nn.Module" in map(source.of, kind.bases):
                yield from (
                    (source, f) for f in all_of(ast.FunctionDef, kind) if f.name == "__call__"
                )


def rematerialise(job: Job, _: None) -> Iterator[Offer]:
    if not job.uses("jax"):
        return

    def offer(text: str, source: Source, node: ast.AST, edits: list[Edit]) -> Offer:
        return Offer("checkpoint", Change(f"{text} at {source.at(node)}", edits), source.at(node))

    for source, method in repeated_modules(job):
        # A decorator leaves the parameters' names, and so their first values, as they are.
        static = [place for place, one in enumerate(method.args.args) if FLAGS.fullmatch(one.arg)]
        line = f"@partial(nn.remat, static_argnums={tuple(static)})" if static else "@nn.remat"
        edits = source.before(method, line)
        edits += (
            source.importing("partial", "from functools import partial", method) if static else []
        )
        yield offer(f"nn.remat for {source.parents[method].name}", source, method, edits)  # type: ignore[attr-defined]
    for source in job.sources():
        for call in all_of(ast.Call, source.tree):
            body = argument(call, "f", 0)
            if re.search(r"lax\.scan$|^scan$", source.of(call.func)) and body is not None:
                edits = source.wrap(body, "jax.checkpoint(", ")") + source.importing(
                    "jax", "import jax", call
                )
                yield offer("jax.checkpoint for the scan's body", source, call, edits)
        for loop in all_of(ast.For, source.tree):
            step = loop.body[-1]
            # Linen's modules may be called only under its own transforms.
            owner = source.enclosing(loop, ast.ClassDef)
            is_linens = owner is not None and "nn.Module" in map(source.of, owner.bases)
            is_free = source.scope_of(loop) is not source.tree and not is_linens
            if not (
                is_free and isinstance(step, ast.Assign) and isinstance(step.targets[0], ast.Name)
            ):
                continue
            carry = step.targets[0].id
            is_step = any(name_of(step.value) == name for name, _ in jitted(source))
            if carry in names_in(loop.body) and not is_step:
                if len(loop.body) == 1:
                    edits = source.wrap(
                        step.value, f"jax.checkpoint(lambda {carry}: ", f")({carry})"
                    )
                else:
                    layer = source.fresh("one_layer")
                    edits = source.surround(
                        loop.body[0],
                        step,
                        [f"def {layer}({carry}):"],
                        [f"{carry} = jax.checkpoint({layer})({carry})"],
                        [f"return {carry}"],
                    )
                yield offer(
                    "jax.checkpoint for each turn of the loop",
                    source,
                    loop,
                    edits + source.importing("jax", "import jax", loop),
                )


def smaller_optimizer(job: Job, _: None) -> Iterator[Offer]:
    for source in job.sources():
        for call in all_of(ast.Call, source.tree):
            rate = argument(call, "learning_rate", 0)
            if re.fullmatch(r"optax\.n?adamw?", source.of(call.func)) and rate is not None:
                edits = source.replace(call, f"optax.adafactor({source.of(rate)})")
                yield Offer(
                    "smaller-optimizer",
                    Change(f"optax.adafactor at {source.at(call)}", edits),
                    source.at(call),
                )
