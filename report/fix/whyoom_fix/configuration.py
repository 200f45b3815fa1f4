"""The user's YAML and JSON files, with the place of each value."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any, Iterator, NamedTuple

from .source import Edit, File, NoPlace

LARGEST = 1 << 20  # larger ones are data


class Entry(NamedTuple):
    path: tuple[str, ...]
    value: Any
    key_at: int
    begin: int
    end: int


def json_entries(text: str, at: int, path: tuple[str, ...]) -> Iterator[Entry]:
    decoder, gap = json.JSONDecoder(), re.compile(r"[\s,:]*")

    def skip(place: int) -> int:
        return gap.match(text, place).end()  # type: ignore[union-attr]

    at = skip(at)
    if text[at] != "{":
        return
    at = skip(at + 1)
    while text[at] != "}":
        key, after = decoder.raw_decode(text, at)
        begin = skip(after)
        value, end = decoder.raw_decode(text, begin)
        yield Entry((*path, key), value, at, begin, end)
        yield from json_entries(text, begin, (*path, key))
        at = skip(end)


def yaml_entries(loader: Any, node: Any, path: tuple[str, ...]) -> Iterator[Entry]:
    for key, value in node.value if node.id == "mapping" and len(path) < 16 else ():
        # An alias has its anchor's place, which comes before the key.
        if value.id == "scalar" and value.start_mark.index > key.start_mark.index:
            end = value.end_mark.index
            begin = end - len(value.value) if value.style is None else value.start_mark.index
            plain = loader.construct_object(value) if value.tag.startswith("tag:yaml") else None
            yield Entry((*path, key.value), plain, key.start_mark.index, begin, end)
        yield from yaml_entries(loader, value, (*path, str(key.value)))


class Configuration(File):
    def __init__(self, path: Path) -> None:
        try:
            if path.stat().st_size > LARGEST:
                raise NoPlace
            super().__init__(path)
            if path.suffix == ".json":
                self.entries = list(json_entries(self.text, 0, ()))
            else:
                loader = __import__("yaml").SafeLoader(self.text)
                self.entries = list(yaml_entries(loader, loader.get_single_node(), ()))
        except Exception as error:  # each parser has its own
            raise NoPlace from error

    def spelled(self, value: object) -> str:
        return (
            value if isinstance(value, str) and self.path.suffix != ".json" else json.dumps(value)
        )

    def set(self, entry: Entry, value: object) -> list[Edit]:
        return [Edit(self, entry.begin, entry.end, self.spelled(value))]

    def add(self, sibling: Entry, name: str, value: object) -> list[Edit]:
        margin = self.line_before(sibling.key_at)
        is_json = self.path.suffix == ".json"
        is_flow = is_json or bool(margin.strip())
        gap = " " if margin.strip() else "\n" + margin
        text = f"{json.dumps(name) if is_json else name}: {self.spelled(value)}{',' * is_flow}{gap}"
        return [Edit(self, sibling.key_at, sibling.key_at, text)]
