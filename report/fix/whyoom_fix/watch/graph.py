"""Describes the graph behind a loss, to tell whether a change leaves its gradients alone."""

from __future__ import annotations

import functools
import re
from typing import Any

MOST_NODES = 20_000
LINEAR = re.compile(r"(Add|Sub|Neg|ToCopy|Clone|View|Squeeze)Backward\d")
SCALING = re.compile(r"(Mul|Div)Backward\d")
LOSS = re.compile(r".*(Loss|CrossEntropy|KlDiv).*Backward\d")
# These keep a tensor's size, and may still move values from one sample to another.
MIXING = re.compile(r"(Roll|Flip|Cumsum|Sort|Topk|.*BatchNorm)Backward\d|.*Sinkhorn.*")


def inputs_of(node: Any) -> list[Any]:
    return [one for one, _ in node.next_functions if one is not None]


def nodes_behind(roots: list[Any]) -> list[Any]:
    found = list(roots)
    seen = set(found)
    for node in found:
        for one in inputs_of(node):
            if one not in seen and len(found) < MOST_NODES:
                seen.add(one)
                found.append(one)
    return found


def reduction_of(node: Any) -> str:
    name: str = node.name()
    if name in ("MeanBackward0", "SumBackward0"):
        return name[: name.index("B")].lower()
    if not LOSS.fullmatch(name) or getattr(node, "_saved_weight", None) is not None:
        return "other"
    kind = {1: "mean", 2: "sum"}.get(getattr(node, "_saved_reduction", 0), "other")
    if kind == "mean" and name.startswith("Nll"):
        # Such a mean is over the targets that count, of which parts have unlike numbers.
        is_default = node._saved_ignore_index in (-100, 2**64 - 100)
        return kind if is_default and not (node._saved_target == -100).any() else "other"
    return kind


def reductions_behind(node: Any, is_scaled: bool = False) -> list[tuple[str, Any]]:
    """A loss is a weighted sum of these."""
    inputs = inputs_of(node)
    scales = SCALING.fullmatch(node.name()) and len(inputs) == 1
    if scales or LINEAR.fullmatch(node.name()):
        return [
            one for part in inputs for one in reductions_behind(part, is_scaled or bool(scales))
        ]
    kind = reduction_of(node)
    return [("scaled sum" if kind == "sum" and is_scaled else kind, node)]


def mixes_samples(node: Any) -> bool:
    is_across = "Softmax" in node.name() and getattr(node, "_saved_dim", None) == 0
    return is_across or bool(MIXING.fullmatch(node.name()))


def describe(root: Any, in_full: bool) -> dict[str, Any]:
    """The sizes are filled in as backward runs."""
    everything = nodes_behind([root])
    described: dict[str, Any] = {"nodes": len(everything)}
    if not in_full or len(everything) == MOST_NODES or not hasattr(root, "register_prehook"):
        return described
    reductions = reductions_behind(root)
    kinds = {kind for kind, _ in reductions}
    nodes = nodes_behind([one for _, node in reductions for one in inputs_of(node)])
    number = {node: place for place, node in enumerate(nodes)}
    is_plain = len(kinds) == 1 and not any(map(mixes_samples, nodes))
    sizes = [0] * len(nodes)

    def measure(place: int, gradients: Any) -> None:
        sizes[place] = max((one.numel() for one in gradients if one is not None), default=0)

    for node, place in number.items():
        if node.next_functions:  # a weight's node outlives this graph
            node.register_prehook(functools.partial(measure, place))
    return {
        **described,
        "reduction": kinds.pop() if is_plain else "other",
        "sizes": sizes,
        "inputs": [[number[one] for one in inputs_of(node)] for node in nodes],
    }
