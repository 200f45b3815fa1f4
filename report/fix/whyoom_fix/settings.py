"""Follows a value back to where the user gave it: a flag, a variable, a file or a literal."""

from __future__ import annotations

import ast
import contextlib
import re
from pathlib import Path
from typing import Any, Callable, Iterator

from .configuration import Configuration, Entry
from .job import Change, Job, Note
from .source import (
    FUNCTIONS,
    Edit,
    File,
    NoPlace,
    Source,
    all_of,
    key_of,
    keyword_of,
    literal,
    name_of,
)

Setter = Callable[[Any], Change]
DEEPEST = 8


def is_same(one: object, other: object) -> bool:
    return type(one) is type(other) and one == other


def first(setters: Iterator[Setter]) -> Setter:
    for one in setters:
        return one
    raise NoPlace


def in_source(source: Source, node: ast.expr, name: str, old: object) -> Setter:
    return lambda new: Change(
        f"{name} from {old} to {new} at {source.at(node)}", source.replace(node, literal(new))
    )


def configurations(job: Job) -> Iterator[Configuration]:
    for path in dict.fromkeys(note["path"] for note in job.all("configuration")):
        with contextlib.suppress(NoPlace):
            yield Configuration(Path(path).resolve())


def in_configuration(file: Configuration, entry: Entry) -> Setter:
    name = ".".join(entry.path)
    return lambda new: Change(
        f"{name} from {entry.value} to {new} at {file.place(entry.begin)}", file.set(entry, new)
    )


def scripts(job: Job) -> Iterator[File]:
    """The shell scripts that the command names."""
    for word in job.command:
        with contextlib.suppress(OSError, ValueError, SyntaxError):
            if word.endswith((".sh", ".bash", ".sbatch", ".slurm")):
                yield File(Path(word).resolve())


def in_command(job: Job, flag: str, old: object) -> Iterator[Setter]:
    """`flag` is a pattern for the name. It may be in a shell's command or script."""
    pattern = re.compile(rf"(?<![^\s\0])({flag})(?:=|[ \t\0]+)({re.escape(str(old))})(?![^\s\0;])")

    def in_words(found: re.Match[str], new: object) -> Change:
        words = (found.string[: found.start(2)] + str(new) + found.string[found.end(2) :]).split(
            "\0"
        )
        changed = {i: word for i, word in enumerate(words) if word != job.command[i]}
        return Change(f"{found[1]} from {old} to {new}", words=changed)

    def in_script(file: File, found: re.Match[str], new: object) -> Change:
        text = f"{found[1]} from {old} to {new} at {file.place(found.start())}"
        return Change(text, [Edit(file, *found.span(2), str(new))])

    for found in reversed(list(pattern.finditer("\0".join(job.command)))):  # the last one counts
        yield lambda new, found=found: in_words(found, new)  # type: ignore[misc]
    for file in scripts(job):
        for found in pattern.finditer(file.text):
            yield lambda new, file=file, found=found: in_script(file, found, new)  # type: ignore[misc]


def adding_flag(job: Job, parser: Note, option: Note) -> Iterator[Setter]:
    flag = max(option["flags"], key=len)
    given = parser["arguments"]

    def words(new: object) -> list[str]:
        return [flag, str(new)] if option["takes_value"] else [flag]

    def text(new: object) -> str:
        was = "" if isinstance(new, bool) else f", in place of {option['value']}"
        return " ".join(words(new)) + was

    script = Path(parser["script"])
    head = job.command[: len(job.command) - len(given)]
    if job.command[len(head) :] == given and head[-1].endswith((script.name, script.stem)):
        if "--" not in given and " " not in head[-1]:
            yield lambda new: Change(text(new), more_words=words(new))
        return
    for file in scripts(job):
        found = list(re.finditer(rf"(?m)^[^#\n]*?\b{re.escape(script.name)}(?=\s|$)", file.text))
        if len(found) == 1 and flag not in given:
            end = found[0].end()
            yield lambda new, file=file, end=end: Change(  # type: ignore[misc]
                f"{text(new)} at {file.place(end)}",
                [Edit(file, end, end, " " + " ".join(words(new)))],
            )


def as_option(job: Job, name: str, old: object) -> Iterator[Setter]:
    for parser in job.all("options"):
        for option in parser["options"]:
            if option["name"] == name and option["flags"] and option["value"] == old:
                yield from in_command(job, "|".join(map(re.escape, option["flags"])), old)
                yield from adding_flag(job, parser, option)


class Tracer:
    """Gives the places at which `old` may have been written, likeliest first."""

    def __init__(self, job: Job, old: object) -> None:
        self.job, self.old = job, old
        self.names: list[str] = []  # that it went by

    def given_outside(self, name: str, context: str = "") -> Iterator[Setter]:
        yield from as_option(self.job, name, self.old)
        yield from in_command(self.job, rf"[-+]*(?:\w+\.)*{name.replace('_', '[-_]')}", self.old)
        words = set(re.findall(r"\w+", context))
        entries = [
            (file, entry)
            for file in configurations(self.job)
            for entry in file.entries
            if entry.path[-1] == name and is_same(entry.value, self.old)
        ]
        for file, entry in sorted(entries, key=lambda one: -len(words & set(one[1].path))):
            yield in_configuration(file, entry)

    def named(self, name: str, context: str, depth: int) -> Iterator[Setter]:
        """An attribute or item is followed by its name."""
        yield from self.given_outside(name, context)
        for source in self.job.sources():
            values = [one.value for one in all_of(ast.keyword, source.tree) if one.arg == name]
            for table in all_of(ast.Dict, source.tree):
                pairs = zip(table.keys, table.values)
                values += [v for key, v in pairs if getattr(key, "value", None) == name]
            for one in all_of(ast.stmt, source.tree):
                targets = getattr(one, "targets", [getattr(one, "target", one)])
                if isinstance(one, (ast.Assign, ast.AnnAssign)) and name in map(name_of, targets):
                    values += [one.value] if one.value else []
            for call in all_of(ast.Call, source.tree):
                flags = [str(getattr(one, "value", "")).strip("-") for one in call.args]
                default = keyword_of(call, "default")
                if default and name in (flag.replace("-", "_") for flag in flags):
                    values.append(default.value)
            for function in all_of(ast.FunctionDef, source.tree):
                values += filter(None, [default_of(function, name)])
            for value in values:
                if name_of(value) != name or isinstance(value, ast.Name):
                    yield from self.trace(source, value, name, [], depth + 2)

    def variable(
        self, source: Source, node: ast.Name, stack: list[Any], depth: int
    ) -> Iterator[Setter]:
        for scope in source.around(node):
            if not isinstance(scope, (*FUNCTIONS, ast.Module)):
                continue
            assignments = source.assignments(node.id, scope)
            for _, value in reversed(assignments):
                yield from self.trace(source, value, node.id, stack, depth + 1)
            if assignments:
                return
            if isinstance(scope, FUNCTIONS) and node.id in [
                a.arg for a in all_of(ast.arg, scope.args)
            ]:
                yield from self.parameter(source, scope, node.id, stack, depth)
                return
        yield from self.named(node.id, "", depth)

    def parameter(
        self, source: Source, function: Any, name: str, stack: list[Any], depth: int
    ) -> Iterator[Setter]:
        places = [one.arg for one in function.args.args if one.arg not in ("self", "cls")]
        callee = source.parents[function] if function.name == "__init__" else function
        calls = [
            (other, call)
            for other in self.job.sources()
            for call in all_of(ast.Call, other.tree)
            if name_of(call) == getattr(callee, "name", None)
        ]
        with contextlib.suppress(NoPlace, IndexError):
            calls = [self.job.call_at(stack[0], function.name)] if len(calls) > 1 else calls
        for other, call in calls:
            given = argument(call, name, places.index(name) if name in places else None)
            if given:
                yield from self.trace(other, given, name, stack[1:], depth + 1)
                return
        yield from self.given_outside(name)
        default = default_of(function, name)
        if default:
            yield from self.trace(source, default, name, [], depth + 1)

    def trace(
        self, source: Source, node: ast.expr, name: str, stack: list[Any], depth: int = 0
    ) -> Iterator[Setter]:
        if depth > DEEPEST:
            return
        if isinstance(node, ast.Constant):
            if is_same(node.value, self.old):
                yield in_source(source, node, name, self.old)
        elif isinstance(node, (ast.IfExp, ast.BoolOp)):
            ways = [node.orelse, node.body] if isinstance(node, ast.IfExp) else node.values
            for way in ways:
                yield from self.trace(source, way, name, stack, depth + 1)
        elif isinstance(node, ast.Name):
            self.names.append(node.id)
            yield from self.variable(source, node, stack, depth)
        elif isinstance(node, ast.Call) and name_of(node) in ("int", "float", "str") and node.args:
            yield from self.trace(source, node.args[0], name, stack, depth)
        elif isinstance(node, (ast.Call, ast.Subscript, ast.Attribute)):
            keys = [key_of(node)] if isinstance(node, ast.Subscript) else getattr(node, "args", [])
            key = getattr(keys[0], "value", None) if keys else name_of(node)
            if re.match(r"(os\.)?(environ|getenv)\b", source.of(node)) and isinstance(key, str):
                yield lambda new: Change(
                    f"{key}={new}, in place of {self.old}", variables={key: str(new)}
                )
            elif "argv" in source.of(node) and self.job.command.count(str(self.old)) == 1:
                at = self.job.command.index(str(self.old))
                yield lambda new: Change(f"{name} from {self.old} to {new}", words={at: str(new)})
            elif isinstance(key, str) and (
                not isinstance(node, ast.Call) or name_of(node) == "get"
            ):
                self.names.append(key)
                yield from self.named(key, source.of(node), depth)


def default_of(function: Any, name: str) -> ast.expr | None:
    given = function.args
    pairs = [
        *zip(given.args[::-1], given.defaults[::-1]),
        *zip(given.kwonlyargs, given.kw_defaults),
    ]
    return next((default for one, default in pairs if one.arg == name), None)


def argument(call: ast.Call, name: str, place: int | None = None) -> ast.expr | None:
    given = keyword_of(call, name)
    if given is not None:
        return given.value
    return call.args[place] if place is not None and place < len(call.args) else None


def has_other_uses(job: Job, names: list[str], own: ast.expr, allowed: str) -> bool:
    """Whether more than `own` would change with it. `allowed` is a pattern for keywords."""
    for source in job.sources():
        for node in all_of(ast.expr, source.tree):
            is_read = isinstance(getattr(node, "ctx", None), ast.Load)
            if not is_read or name_of(node) not in names or own in source.around(node):
                continue
            call = source.enclosing(node, ast.Call)
            keyword = source.enclosing(node, ast.keyword)
            statement = source.enclosing(node, ast.stmt)
            targets = [name_of(one) for one in getattr(statement, "targets", ())]
            is_passed_on = set(targets) & set(names) or (
                call is not None and f"def {name_of(call)}(" in source.text and len(names) > 1
            )
            is_shown = source.enclosing(node, ast.JoinedStr) or (call and name_of(call) == "print")
            if not (
                is_passed_on or is_shown or (keyword and re.fullmatch(allowed, keyword.arg or "*"))
            ):
                return True
    return False


def adding_to(job: Job, source: Source, call: ast.Call, name: str, siblings: Note) -> Setter:
    """An argument that is not given goes where the others are."""
    spread = keyword_of(call, None)
    for file in configurations(job) if spread or name_of(call).startswith("parse_") else ():
        for entry in file.entries:
            if entry.path[-1] in siblings and not keyword_of(call, entry.path[-1]):
                return lambda new, file=file, entry=entry: Change(  # type: ignore[misc]
                    f"{name}: {file.spelled(new)} at {file.place(entry.begin)}",
                    file.add(entry, name, new),
                )
    if name_of(call).startswith("parse_"):
        raise NoPlace
    tables = source.assignments(source.of(spread.value), source.scope_of(call)) if spread else []
    table = tables[-1][1] if tables else call
    if isinstance(table, ast.Dict):
        return lambda new: Change(
            f"{name}={literal(new)} at {source.at(table)}",
            source.add_item(table, table.values, f'"{name}": {literal(new)}'),
        )
    owner = table if isinstance(table, ast.Call) and name_of(table) == "dict" else call
    return lambda new: Change(
        f"{name}={literal(new)} at {source.at(owner)}",
        source.add_argument(owner, f"{name}={literal(new)}"),
    )


def setter_of(
    job: Job, note: Note, name: str, place: int | None = None, shared_with: str = ""
) -> Setter:
    """For an argument of a noted call. A value that has other uses is changed only at the call."""
    values = note.get("values", note)
    old = values[name]
    tracer = Tracer(job, old)
    if values.get("is_parsed"):
        with contextlib.suppress(NoPlace):
            return first(tracer.given_outside(name))
    source, call = job.call_of(note)
    given = argument(call, name, place)
    if given is None:
        with contextlib.suppress(NoPlace):
            if keyword_of(call, None):
                return first(tracer.named(name, source.of(call), 0))
        return adding_to(job, source, call, name, values)
    with contextlib.suppress(NoPlace):
        found = first(tracer.trace(source, given, name, note["stack"][1:]))
        if not has_other_uses(job, tracer.names, given, shared_with):
            return found
    return in_source(source, given, name, old)
