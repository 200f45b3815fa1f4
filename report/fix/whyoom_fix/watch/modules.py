"""What one call of a model keeps for backward, and what the user's code calls its parts."""

from __future__ import annotations

import inspect
import sys
from typing import Any, Callable, Iterator

from .notes import INSTALLED, place_of, users_frames

# The libraries' own switches: a method, and what tells that the model has it and it is off.
SWITCHES: dict[str, Callable[[Any], bool]] = {
    "gradient_checkpointing_enable": lambda one: (
        getattr(one, "supports_gradient_checkpointing", False) and not one.is_gradient_checkpointing
    ),
    "enable_gradient_checkpointing": lambda one: (
        getattr(one, "_supports_gradient_checkpointing", False)
        and not one.is_gradient_checkpointing
    ),
    "set_grad_checkpointing": lambda one: not getattr(one, "grad_checkpointing", False),
    "enable_tiling": lambda one: not getattr(one, "use_tiling", True),
    "enable_slicing": lambda one: not getattr(one, "use_slicing", True),
}


def variables() -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """The modules that the user's frames can name, outermost frame first."""
    module = sys.modules["torch"].nn.Module
    for frame in reversed(users_frames()):
        # Reading a function's locals makes a copy, which would keep its tensors.
        own = dict(frame.f_locals)
        if sys.version_info < (3, 13) and frame.f_code.co_flags & inspect.CO_OPTIMIZED:
            frame.f_locals.clear()
        for name, value in own.items():
            if name == "self" or not isinstance(name, str):
                continue
            if isinstance(value, module):
                yield name, value, place_of(frame)
            elif type(value).__module__.startswith("diffusers.pipelines"):
                for part, inner in vars(value).items():
                    if isinstance(inner, module):
                        yield f"{name}.{part}", inner, place_of(frame)


def joined(name: str, path: str) -> str:
    return name + "".join(f"[{p}]" if p.isdigit() else f".{p}" for p in path.split(".") if p)


def names_of(wanted: Any, root: Any) -> list[dict[str, Any]]:
    """From a variable, or from an attribute that one of the user's classes sets."""
    found = []
    for name, value, place in variables():
        for path, one in value.named_modules():
            if one is wanted:
                found.append({"name": joined(name, path), "at": place, "depth": len(path)})
    for _, owner in root.named_modules():
        code = getattr(inspect.unwrap(type(owner).__init__), "__code__", None)
        if code is not None and not INSTALLED.search(code.co_filename):
            place = {"file": code.co_filename, "line": code.co_firstlineno}
            paths = [path for path, one in owner.named_modules() if one is wanted and path]
            found += [{"name": joined("self", p), "at": place, "depth": len(p)} for p in paths]
    return sorted(found, key=lambda one: int(str(one["depth"])))[:4]


def switches_in(root: Any, kept: dict[Any, int]) -> list[dict[str, Any]]:
    found, covered = [], set()
    for one in root.modules():
        for method, is_off in SWITCHES.items():
            if (one, method) not in covered and hasattr(type(one), method) and is_off(one):
                covered |= {(inner, method) for inner in one.modules()}
                size = max(kept.get(inner, 0) for inner in one.modules())
                found.append({"method": method, "bytes": size, "names": names_of(one, root)})
    return found


class Call:
    """Of a module, within a pass."""

    def __init__(self, module: Any, place: dict[str, Any] | None) -> None:
        self.module = module
        self.place = place  # if the user's code made it
        self.kept = 0
        self.output = 0
        self.inner: list[Call] = []

    def walk(self) -> Iterator[Call]:
        yield self
        for one in self.inner:
            yield from one.walk()


def rows_of_blocks(call: Call, whole: int, root: Any) -> Iterator[dict[str, Any]]:
    """The largest calls that each keep a small part of the whole, and more than they return."""
    torch = sys.modules["torch"]

    def is_stage(one: Call) -> bool:
        return type(one.module) is torch.nn.Sequential and all(c.inner for c in one.inner[:2])

    small = [one for one in call.inner if one.kept <= whole / 2.5 and not is_stage(one)]
    for one in call.inner:
        if one not in small:
            yield from rows_of_blocks(one, whole, root)
    blocks = [one for one in small if one.inner and one.kept > 1.5 * one.output]
    if type(call.module) is torch.nn.Sequential and len(call.inner) > 3 and len(blocks) < 2:
        starts = [not getattr(one.module, "inplace", False) for one in call.inner]
        size = sum(one.kept for one in small)
        names = names_of(call.module, root)
        yield {"bytes": size, "layers": starts, "names": names}
        return
    lists = (torch.nn.Sequential, torch.nn.ModuleList)
    owners = {inner: one for one in root.modules() if isinstance(one, lists) for inner in one}
    rows: dict[Any, list[Call]] = {}
    for one in blocks:
        key = str(one.place) if one.place else owners.get(one.module, one.module)
        rows.setdefault(key, []).append(one)
    for key, row in rows.items():
        size = sum(one.kept - one.output for one in row)
        if size > whole / 50:
            named = {} if row[0].place else {"names": names_of(key, root)}
            yield {"bytes": size, "at": row[0].place, "is_list": key is not row[0].module, **named}
