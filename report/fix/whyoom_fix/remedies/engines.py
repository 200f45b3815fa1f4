"""A serving engine's flag, where a script passes it as an argument."""

from __future__ import annotations

import ast
from typing import Iterator

from ..job import Job, Note, Offer
from ..settings import setter_of


def argument(job: Job, flag: Note) -> Iterator[Offer]:
    name, value = flag["name"], flag["value"]
    note = job.first("training-arguments" if name.startswith("vllm_") else "engine")
    if name == "tensor_parallel_size" and note["callee"] == "Engine":
        name = "tp_size"
    new = ast.literal_eval(value) if value[:1].isdigit() else value or True
    note["values"].setdefault(name, None)
    yield Offer(flag["id"], setter_of(job, note, name)(new), name)
