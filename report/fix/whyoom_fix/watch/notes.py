"""How calls are seen, and how notes are written: a line of JSON each."""

from __future__ import annotations

import contextlib
import functools
import itertools
import json
import operator
import os
import re
import sys
from types import FrameType
from typing import Any, Callable, Iterator

MOST_OF_A_KIND = 64
INSTALLED = re.compile(r"-packages/|/lib(64)?/python3|^<|__autograph_generated|/torchinductor_")

Watcher = Callable[[Any], None]
written: dict[str, set[str]] = {}


def note(kind: str, **fields: Any) -> None:
    line = json.dumps({"kind": kind, **fields}, default=lambda _: None)
    seen = written.setdefault(kind, set())
    if line in seen or len(seen) >= MOST_OF_A_KIND or os.environ.get("RANK", "0") != "0":
        return
    seen.add(line)
    with contextlib.suppress(OSError), open(os.environ["WHYOOM_SIM_SURVEY"], "a") as file:
        file.write(line + "\n")


def frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def users_frames() -> list[FrameType]:
    return [one for one in frames() if not INSTALLED.search(one.f_code.co_filename)]


def place_of(frame: FrameType) -> dict[str, Any]:
    place = {"file": os.path.abspath(frame.f_code.co_filename), "line": frame.f_lineno}
    if sys.version_info >= (3, 11):
        _, last, _, end = next(
            itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None)
        )
        place["end"] = [(last or frame.f_lineno) - frame.f_lineno, end]
    return place


def stack() -> list[dict[str, Any]]:
    """The user's frames, innermost first."""
    return [place_of(frame) for frame in users_frames()]


def turns_to_come() -> int:
    """Of the user's loops that are under way, as far as they tell."""
    loops: Any = sys.modules.get("whyoom_sim_frames")
    turns = 1
    for frame in users_frames() if loops else ():
        for _, address in loops.active_loops(frame):
            iterator = loops.object_at(address)
            if type(iterator) is enumerate:
                iterator = iterator.__reduce__()[1][0]
            turns *= operator.length_hint(iterator) + 1
    return turns


def plain(value: Any) -> Any:
    """Numbers and short words. Anything else is None."""
    value = getattr(value, "_value_", value)  # of an enum
    is_word = isinstance(value, str) and len(value) < 64
    is_number = isinstance(value, (bool, int)) or (isinstance(value, float) and abs(value) < 1e300)
    return value if is_word or is_number else None


def length_of(data: Any) -> int | None:
    try:
        return len(data)
    except (TypeError, NotImplementedError):
        return None


def before(owner: Any, name: str) -> Callable[[Callable[..., None]], None]:
    """The decorated function gets the arguments of each call. What it raises is dropped."""

    def install(look: Callable[..., None]) -> None:
        real = getattr(owner, name, None)
        if real is None:
            return

        @functools.wraps(real)
        def watched(*given: Any, **named: Any) -> Any:
            with contextlib.suppress(Exception):
                look(*given, **named)
            return real(*given, **named)

        setattr(owner, name, watched)

    return install


def note_configuration(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and isinstance(arguments[0], (str, os.PathLike)):
        path = str(arguments[0])
        is_read = arguments[2] & os.O_ACCMODE == os.O_RDONLY
        if is_read and path.endswith((".yaml", ".yml", ".json")) and not INSTALLED.search(path):
            note("configuration", path=os.path.abspath(path))


class OnImport:
    """A finder that hands some modules to their watchers, once they have been run."""

    def __init__(self, watchers: dict[str, Watcher]) -> None:
        self.watchers = watchers

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self.watchers:
            return None
        others = (one for one in sys.meta_path if one is not self and hasattr(one, "find_spec"))
        spec: Any = next(filter(None, (one.find_spec(name, path, target) for one in others)), None)
        if spec is None or not hasattr(spec.loader, "path"):
            return spec
        run = spec.loader.exec_module

        def run_and_watch(module: Any) -> None:
            run(module)
            with contextlib.suppress(AttributeError):  # of a version that is laid out otherwise
                self.watchers[name](module)

        spec.loader.exec_module = run_and_watch
        return spec
