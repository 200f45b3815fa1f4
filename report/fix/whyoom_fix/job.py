"""What is known of the job, and the form of an offer to change it."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Dict, Iterator

from .source import Edit, NoPlace, Source, name_of

Note = Dict[str, Any]  # of watch/, or a frame or holder of the recorder's


@dataclass
class Change:
    """`text` is in the user's words, and says where."""

    text: str = ""
    edits: list[Edit] = field(default_factory=list)
    words: dict[int, str] = field(default_factory=dict)  # of the command
    more_words: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)

    def __add__(self, other: Change) -> Change:
        return Change(
            ", and ".join(filter(None, (self.text, other.text))),
            self.edits + other.edits,
            {**self.words, **other.words},
            self.more_words + other.more_words,
            {**self.variables, **other.variables},
        )


@dataclass
class Offer:
    """Those with one `id` and `slot` are steps of one remedy, or ways to write it."""

    id: str
    change: Change
    slot: str = ""
    parts: int = 1  # into which it divides a batch
    differs: str = ""  # why the results may, if the remedy alone does not say
    bytes: int = 0  # on which it acts, where that is known
    reductions: tuple[str, ...] = ()  # of the loss, with which the parts sum to the whole
    expects: dict[str, dict[str, Any]] = field(default_factory=dict)  # in the notes, by kind
    may_cut_graph: bool = False


class Job:
    def __init__(self, question: dict[str, Any]) -> None:
        self.command: list[str] = question["command"]
        self.notes: list[Note] = question["notes"]
        self.failures: list[Note] = question["failures"]
        self.has_bfloat16: bool = question["has_bfloat16"]
        self.host_bytes: int = question["host_bytes"]
        self.flag: Note | None = question["flag"]
        self.loaded: dict[Path, Source | None] = {}

    def all(self, kind: str) -> list[Note]:
        """The first at each place."""
        found: dict[Any, Note] = {}
        for number, one in enumerate(self.notes):
            if one["kind"] == kind:
                lines = [(frame["file"], frame["line"]) for frame in one.get("stack", ())]
                key = (*lines, one.get("has_grad"), one.get("weights")) if lines else number
                is_known = one["run"] > 0 and any(
                    str(lines)[1:-1] in str(k) for k in found if lines
                )
                if is_known:
                    continue
                if key not in found or (
                    one["run"] == 0 and one.get("bytes", 0) > found[key].get("bytes", 0)
                ):
                    found[key] = one
        return list(found.values())

    def first(self, kind: str) -> Note:
        for one in self.all(kind):
            return one
        raise NoPlace

    def source(self, file: str) -> Source:
        path = Path(file).resolve()
        if path not in self.loaded:
            try:
                self.loaded[path] = None if "-packages" in str(path) else Source(path)
            except (OSError, SyntaxError, ValueError):
                self.loaded[path] = None
        source = self.loaded[path]
        if source is None:
            raise NoPlace
        return source

    def sources(self) -> Iterator[Source]:
        """Those that were seen running, and the user's modules that they import."""
        stacks = [one.get("stack", ()) for one in [*self.notes, *self.failures]]
        files = list(dict.fromkeys(frame["file"] for stack in stacks for frame in stack))
        for file in files:
            try:
                source = self.source(file)
            except NoPlace:
                continue
            yield source
            for one in source.imports():
                base = getattr(one, "module", None) or ""
                for alias in one.names:  # type: ignore[attr-defined]
                    for name in (base, f"{base}.{alias.name}".strip(".")):
                        for folder in (source.path.parent, Path.cwd()):
                            path = folder / (name.replace(".", "/") + ".py")
                            if path.is_file() and str(path) not in files:
                                files.append(str(path))

    def call_at(self, frame: Note, callee: str = "") -> tuple[Source, ast.Call]:
        """The one that a frame was making."""
        source = self.source(frame["file"])
        calls = source.on_line(ast.Call, frame["line"])
        lines, column = frame.get("end", (0, None))
        end = frame["line"] + lines, column
        found = [one for one in calls if (one.end_lineno, one.end_col_offset) == end]
        found = found or [one for one in calls if callee and name_of(one) == callee]
        if not found and len(calls) != 1:
            # Before Python 3.11 only the line is known. A module is called by a variable's name.
            scope = source.text
            found = [one for one in calls if isinstance(one.func, ast.Name) and one.args]
            found = [one for one in found if f"{name_of(one)} " in scope and not callee]
            found = [one for one in found if name_of(one) not in dir(__import__("builtins"))][-1:]
        for one in found or calls[: len(calls) == 1]:
            return source, one
        raise NoPlace

    def call_of(self, note: Note) -> tuple[Source, ast.Call]:
        if not note["stack"]:
            raise NoPlace
        return self.call_at(note["stack"][0], note.get("callee", ""))

    def passes(self, trained: bool) -> list[Note]:
        """The calls of a model through which backward went, or did not. Largest first."""
        used = {(one["run"], one["number"]) for one in self.notes if one["kind"] == "used"}
        every = [one for one in self.notes if one["kind"] == "pass"]

        def key(one: Note) -> Any:
            return (
                [(f["file"], f["line"]) for f in one["stack"][:3]],
                one["has_grad"],
                one["weights"],
            )

        places = [key(one) for one in every if (one["run"], one["number"]) in used]
        found = [one for one in self.all("pass") if (key(one) in places) == trained]
        return sorted(found, key=lambda one: -int(one["bytes"]))

    def uses(self, library: str) -> bool:
        return any(one["framework"] == library for one in self.failures)


def divisors(batch: int) -> list[int]:
    """Into how many equal parts it can go, with no two counts close together."""
    found = [1]
    for parts in range(2, min(batch, 4096) + 1):
        if batch % parts == 0 and parts >= 2 * found[-1]:
            found.append(parts)
    return found[1:]


def halvings(batch: int) -> list[int]:
    return [2**power for power in range(1, batch.bit_length())]
