"""Reads a question from the file that is named first, and writes the offers to the second."""

from __future__ import annotations

import json
import sys
import traceback
from pathlib import Path
from typing import Any

from .job import Job, Offer
from .remedies import FINDERS, engines
from .source import NoPlace


def described(offer: Offer) -> dict[str, Any]:
    change = offer.change
    edits = [
        {
            "file": str(edit.file.path),
            "begin": edit.file.byte_at(edit.begin),
            "end": edit.file.byte_at(edit.end),
            "text": edit.text,
            "rank": edit.rank,
            "unit": edit.file.unit,
        }
        for edit in change.edits
    ]
    for edit in change.edits:
        if not edit.text.isascii() and not edit.file.encoding.startswith("utf-8"):
            raise NoPlace
    fields = {**vars(offer), **vars(change), "edits": edits, "words": list(change.words.items())}
    return {name: value for name, value in fields.items() if name != "change"}


def main(question: str, answer: str) -> None:
    job = Job(json.loads(Path(question).read_bytes()))
    offers: list[dict[str, Any]] = []
    for cases, find in [(lambda job: [job.flag], engines.argument)] if job.flag else FINDERS:
        for case in cases(job):
            try:
                offers += map(described, find(job, case))
            except NoPlace:
                pass
            except Exception:  # the other remedies may still have a place
                traceback.print_exc()
    Path(answer).write_text(json.dumps(offers))


main(*sys.argv[1:])
