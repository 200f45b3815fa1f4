"""Brings a running Jupyter kernel under the library.

Only a new program can be preloaded, so the kernel replaces itself. It keeps its pid and its
connection file, and Jupyter takes it for the same kernel.
"""

import asyncio
import contextlib
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, Dict

from IPython.core.error import UsageError

REPLY_SECONDS = 0.5  # for the kernel to finish this cell and to turn away the queued ones


def enter(shell: Any, library: Path) -> None:
    if b"/libwhyoom.so" in Path("/proc/self/maps").read_bytes():
        print("whyoom is on.")
        return
    if getattr(shell, "kernel", None) is None:
        raise UsageError("this is not a notebook. Start it as: whyoom run -- ipython")
    if not library.exists() or {":", ";"} & set(str(library)):
        raise UsageError(f"{library} is missing, or has a : or ; in its path.")
    names = shell.run_line_magic("who_ls", "")
    at_stake = [name for name in names if not isinstance(shell.user_ns[name], ModuleType)]
    if at_stake:
        raise UsageError(
            f"whyoom must restart the kernel, which would lose {', '.join(at_stake[:3])}"
            f"{' and more' if len(at_stake) > 3 else ''}. Run %reset -f, then this line again."
        )
    asyncio.get_running_loop().call_later(REPLY_SECONDS, restart, library)
    # Only an error cancels the cells that are queued, whose requests the restart would lose.
    raise UsageError("the kernel is restarting under whyoom. Run your cells again.")


def with_preload(library: Path) -> Dict[str, str]:
    added = {"LD_PRELOAD": str(library)}
    if " " in str(library):  # LD_PRELOAD splits at spaces, and has no quoting
        added = {"LD_PRELOAD": library.name, "LD_LIBRARY_PATH": str(library.parent)}
    variables = dict(os.environ)
    for name, first in added.items():
        variables[name] = ":".join(filter(None, [first, variables.get(name)]))
    return variables


def restart(library: Path) -> None:
    # The kernel led these into pipes, whose readers end with it. Its streams know the originals.
    for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
        with contextlib.suppress(OSError):
            os.dup2(stream.fileno(), descriptor)
    arguments = Path("/proc/self/cmdline").read_bytes().split(b"\0")[1:-1]
    os.execve(sys.executable, [os.fsencode(sys.executable), *arguments], with_preload(library))
