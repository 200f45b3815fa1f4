"""The Python stack, read without the GIL, on every supported CPython."""

import pytest
from harness import CACHE, PYTHONS, TESTS, run


@pytest.mark.parametrize("version", PYTHONS)
def test_each_stack_is_the_one_that_python_reports(tmp_path, version):
    python = CACHE / f"python-{version}/bin/python3"
    job = run(tmp_path, [python, TESTS / "jobs/stacks.py"], keep=True)
    recorded = {
        str(group["bytes"]): [
            [frame["function"], frame["file"], frame["line"]]
            for frame in group["stack"]
            if "binary" not in frame
        ]
        for group in job.process["last"][0]["allocations"]
    }
    assert len(job.facts) == 29
    assert recorded == job.facts
