"""A job that sizes itself by its card is told of the real one, while it is measured."""

from __future__ import annotations

import os
import sys
from typing import Any

from .notes import INSTALLED


class Properties:
    def __init__(self, real: Any, total_memory: int) -> None:
        self.real, self.total_memory = real, total_memory

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)


def is_asked_by_the_user() -> bool:
    return not INSTALLED.search(sys._getframe(2).f_code.co_filename)


def pretend(cuda: Any) -> None:
    size = int(os.environ["WHYOOM_SIM_SURVEY_CARD"])
    properties, memory = cuda.get_device_properties, getattr(cuda, "mem_get_info", None)

    def get_device_properties(*given: Any, **named: Any) -> Any:
        real = properties(*given, **named)
        return Properties(real, size) if is_asked_by_the_user() else real

    def mem_get_info(*given: Any, **named: Any) -> tuple[int, int]:
        free, total = memory(*given, **named)  # type: ignore[misc]
        return (max(size - (total - free), 0), size) if is_asked_by_the_user() else (free, total)

    cuda.get_device_properties = get_device_properties
    if memory:
        cuda.mem_get_info = mem_get_info
