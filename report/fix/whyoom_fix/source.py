"""One of the user's files, and edits to it that leave the rest as it is."""

from __future__ import annotations

import ast
import io
import itertools
import re
import tokenize
from pathlib import Path
from typing import Any, Iterable, Iterator, NamedTuple, Sequence, TypeVar

# In an edit's text, these indent the lines that follow by one more level, and one less.
DEEPER, SHALLOWER = "\x0e", "\x0f"
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
LOOPS = (ast.For, ast.While)
Node = TypeVar("Node")


class NoPlace(Exception):
    """The remedy cannot be written here."""


class Edit(NamedTuple):
    file: File
    begin: int
    end: int
    text: str
    rank: int = 0  # among those at one place


def name_of(node: ast.AST) -> str:
    """Its last name: `b` for `a.b`, `a["b"]` and `a.b()`."""
    if isinstance(node, ast.Call):
        return name_of(node.func)
    if isinstance(node, ast.Subscript):
        key = getattr(key_of(node), "value", None)
        return key if isinstance(key, str) else ""
    return str(getattr(node, "id", None) or getattr(node, "attr", ""))


def key_of(node: ast.Subscript) -> ast.expr:
    key: Any = node.slice
    return key.value if type(key).__name__ == "Index" else key  # type: ignore[no-any-return]


def all_of(kind: type[Node], *trees: ast.AST) -> list[Node]:
    return [one for tree in trees for one in ast.walk(tree) if isinstance(one, kind)]


def names_in(trees: Iterable[ast.AST], context: type = ast.Load) -> set[str]:
    return {one.id for one in all_of(ast.Name, *trees) if isinstance(one.ctx, context)}


def keyword_of(call: ast.Call, name: str | None) -> ast.keyword | None:
    return next((one for one in call.keywords if one.arg == name), None)


def literal(value: object) -> str:
    return f'"{value}"' if isinstance(value, str) else repr(value)


class File:
    def __init__(self, path: Path) -> None:
        self.path = path
        data = path.read_bytes()
        self.encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
        self.text = data.decode(self.encoding)
        lines = re.findall(r"[^\r\n]*(?:\r\n|\n|\r)?", self.text)
        self.starts = [0, *itertools.accumulate(map(len, lines))]
        self.unit = "\t" if "\n\t" in self.text else "    "

    def place(self, offset: int) -> str:
        return f"{self.path.name}:{sum(start <= offset for start in self.starts)}"

    def byte_at(self, offset: int) -> int:
        return len(self.text[:offset].encode(self.encoding))

    def line_before(self, offset: int) -> str:
        return self.text[self.text.rfind("\n", 0, offset) + 1 : offset]


class Source(File):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.tree = ast.parse(self.text)
        self.parents = {
            child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)
        }
        for function in all_of(ast.FunctionDef, self.tree) + all_of(ast.For, self.tree):
            outer, inner = (self.line_before(self.begin(n)) for n in (function, function.body[0]))
            if inner.isspace() and inner.startswith(outer):
                self.unit = inner[len(outer) :]
                break

    def offset(self, line: int, column: int) -> int:
        """The parser counts columns in bytes of UTF-8."""
        start = self.starts[line - 1]
        return start + len(self.text[start : self.starts[line]].encode()[:column].decode())

    def begin(self, node: Any) -> int:
        return self.offset(node.lineno, node.col_offset)

    def end(self, node: Any) -> int:
        return self.offset(node.end_lineno, node.end_col_offset)

    def of(self, node: ast.AST) -> str:
        return self.text[self.begin(node) : self.end(node)]

    def at(self, node: ast.AST) -> str:
        return self.place(self.begin(node))

    def around(self, node: ast.AST) -> Iterator[Any]:
        """The node, and then each that holds it."""
        yield node
        while node in self.parents:
            node = self.parents[node]
            yield node

    def enclosing(self, node: ast.AST, kinds: Any) -> Any:
        return next((one for one in self.around(node) if isinstance(one, kinds)), None)

    def scope_of(self, node: ast.AST) -> Any:
        return self.enclosing(node, (*FUNCTIONS, ast.Module))

    def loop_of(self, node: ast.AST) -> Any:
        found = self.enclosing(node, (*LOOPS, *FUNCTIONS))
        return found if isinstance(found, LOOPS) else None

    def block_of(self, statement: ast.stmt) -> list[ast.stmt]:
        fields = [value for _, value in ast.iter_fields(self.parents[statement])]
        return next(one for one in fields if isinstance(one, list) and statement in one)

    def on_line(self, kind: type[Node], line: int) -> list[Node]:
        """Outermost first."""
        nodes: list[Any] = all_of(kind, self.tree)
        return [one for one in nodes if one.lineno <= line <= one.end_lineno]

    def assignments(self, target: str, scope: ast.AST) -> list[tuple[ast.stmt, ast.expr]]:
        """The statements that set it, in order, each with its value or the tuple that has it."""
        found = []
        for one in all_of(ast.stmt, scope):
            if not isinstance(one, (ast.Assign, ast.AnnAssign)) or one.value is None:
                continue
            for left in one.targets if isinstance(one, ast.Assign) else [one.target]:
                lefts = getattr(left, "elts", [left])
                rights = getattr(one.value, "elts", ()) if lefts != [left] else ()
                values = rights if len(rights) == len(lefts) else [one.value] * len(lefts)
                if self.scope_of(one) is scope:
                    found += [(one, v) for name, v in zip(lefts, values) if self.of(name) == target]
        return sorted(found, key=lambda pair: self.begin(pair[0]))

    def replace(self, node: ast.AST, text: str) -> list[Edit]:
        return [Edit(self, self.begin(node), self.end(node), text)]

    def between(self, begin: int, end: int, opening: str, closing: str) -> list[Edit]:
        size = end - begin
        edits = [
            Edit(self, begin, begin, opening, -size),
            Edit(self, end, end, closing, size - 2**30),
        ]
        return [one for one in edits if one.text]

    def wrap(self, node: ast.AST, opening: str, closing: str) -> list[Edit]:
        return self.between(self.begin(node), self.end(node), opening, closing)

    def suffix(self, node: ast.AST, text: str) -> list[Edit]:
        is_atom = isinstance(node, (ast.Name, ast.Attribute, ast.Call, ast.Subscript))
        return self.wrap(node, "", text) if is_atom else self.wrap(node, "(", ")" + text)

    def add_item(self, owner: ast.AST, items: Sequence[ast.AST], text: str) -> list[Edit]:
        """To a call or a dict. If each item has a line of its own, so does this one."""
        closing = self.end(owner) - 1
        if not items:
            return [Edit(self, closing, closing, text)]
        end = max(map(self.end, items))
        # An item's own brackets lie outside its node.
        while self.text.count("(", self.begin(owner), end) - self.text.count(
            ")", self.begin(owner), end
        ) > isinstance(owner, ast.Call) and self.text[end:closing].lstrip().startswith(")"):
            end = self.text.index(")", end) + 1
        if self.line_before(closing).strip() or not self.text[end:closing].startswith(","):
            return [Edit(self, end, end, ", " + text)]
        line = self.line_before(max(map(self.begin, items)))
        margin = line[: len(line) - len(line.lstrip())]
        start = closing - len(self.line_before(closing))
        return [Edit(self, start, start, f"{margin}{text},\n")]

    def add_argument(self, call: ast.Call, text: str) -> list[Edit]:
        if any(self.end(one) == self.end(call) for one in call.args):  # a bare generator
            raise NoPlace
        return self.add_item(call, [*call.args, *(one.value for one in call.keywords)], text)

    def set_argument(self, call: ast.Call, name: str, text: str) -> list[Edit]:
        given = keyword_of(call, name)
        return (
            self.replace(given.value, text) if given else self.add_argument(call, f"{name}={text}")
        )

    def apart(self, first: ast.stmt, last: ast.stmt) -> tuple[str, list[Edit]]:
        """Their margin, and the edits that give them lines of their own."""
        leader = self.block_of(first)[0]
        line = self.line_before(self.begin(leader))
        margin = line[: len(line) - len(line.lstrip())] + (self.unit if line.strip() else "")
        edits = []
        block = self.block_of(first)
        cuts = {leader, first, *block[block.index(last) + 1 : block.index(last) + 2]}
        for one in cuts:
            begin = self.begin(one)
            line = self.line_before(begin)
            gap = re.search(r"[ \t]*;?[ \t]*$", line)
            if line.strip() and gap:
                edits.append(Edit(self, begin - len(gap[0]), begin, "\n" + margin))
        return margin, edits

    def surround(
        self,
        first: ast.stmt,
        last: ast.stmt,
        before: Sequence[str] = (),
        after: Sequence[str] = (),
        inside: Sequence[str] = (),
    ) -> list[Edit]:
        """Adds lines. If the last of `before` opens a block, that has them and then `inside`."""
        margin, edits = self.apart(first, last)
        decorators = getattr(first, "decorator_list", [])
        begin = self.begin(decorators[0]) - 1 if decorators else self.begin(first)
        end = self.end(last)
        comment = re.compile(r"[ \t]*#[^\r\n]*").match(self.text, end)
        opens = bool(before) and before[-1].endswith(":")
        strings = [one for one in self.on_lines(first, last) if one.lineno != one.end_lineno]
        if opens and strings:  # whose text would change
            raise NoPlace
        opening = f"\n{margin}".join(before) + f"\n{DEEPER * opens}{margin}" if before else ""
        closing = "".join(f"\n{margin}{line}" for line in inside) + SHALLOWER * opens
        closing += "".join(f"\n{margin}{line}" for line in after)
        return edits + self.between(begin, comment.end() if comment else end, opening, closing)

    def on_lines(self, first: ast.stmt, last: ast.stmt) -> list[Any]:
        """The strings in triple quotes."""
        block = self.block_of(first)
        inside = all_of(ast.expr, *block[block.index(first) : block.index(last) + 1])
        strings = [one for one in inside if isinstance(one, (ast.Constant, ast.JoinedStr))]
        return [one for one in strings if self.of(one).endswith(('"""', "'''"))]

    def before(self, statement: ast.stmt, *lines: str) -> list[Edit]:
        return self.surround(statement, statement, before=lines)

    def after(self, statement: ast.stmt, *lines: str) -> list[Edit]:
        return self.surround(statement, statement, after=lines)

    def imports(self) -> list[ast.stmt]:
        return [one for one in self.tree.body if isinstance(one, (ast.Import, ast.ImportFrom))]

    def importing(self, name: str, statement: str, user: ast.AST) -> list[Edit]:
        """Nothing if the file has that name already."""
        earlier = [one for one in self.imports() if self.begin(one) < self.begin(user)]
        for one in earlier:
            if name in (a.asname or a.name.split(".")[0] for a in all_of(ast.alias, one)):
                is_same = statement.startswith("import") or statement.split()[1] in self.of(one)
                if is_same:
                    return []
                raise NoPlace
        if name in names_in([self.tree], ast.Store):
            raise NoPlace
        if earlier:
            return self.after(earlier[-1], statement)
        return self.before(self.tree.body[ast.get_docstring(self.tree) is not None], statement)

    def fresh(self, name: str) -> str:
        """One that the file does not use."""
        while re.search(rf"\b{name}\b(?!\s+\w)", re.sub(r"#.*", "", self.text)):
            name += "_"
        return name
