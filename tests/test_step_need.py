"""What the failed step would have needed, against PyTorch's peak for that step on a larger card."""

import pytest
from harness import TESTS, python_of, run

JOB = [python_of("torch-1.13@3.10"), TESTS / "jobs/fit.py"]
WEIGHTS = 4 * 2048 * 2048 * 4


def failure_and_true_peak(folder, scenario, batch, size):
    job = run(folder / "small", [*JOB, scenario, str(batch), "50"], size=size)
    whole = run(folder / "large", [*JOB, scenario, str(batch), str(job.oom["step"])], size="8GiB")
    return job, whole.facts["peak"]


def test_a_first_step_gets_a_lower_bound(tmp_path):
    job, peak = failure_and_true_peak(tmp_path, "plain", 16384, "512MiB")
    need = job.oom["step_needs"]
    assert need["lower_bound"] and "\nSTEP NEEDS At least " in job.printed_report
    assert job.oom["ledger"]["tensors"] + job.oom["request"]["bytes"] <= need["bytes"] <= peak


def test_the_bound_includes_the_state_that_adam_was_making(tmp_path):
    job, peak = failure_and_true_peak(tmp_path, "plain", 16, "180MiB")
    need = job.oom["step_needs"]
    assert job.oom["request"]["phase"] == "optimizer" and need["lower_bound"]
    assert 4 * WEIGHTS <= need["bytes"] <= peak


@pytest.mark.parametrize("scenario", ["leak", "doubles"])
def test_a_later_step_is_foreseen_from_those_that_finished(tmp_path, scenario):
    job, peak = failure_and_true_peak(tmp_path, scenario, 16384, "1400MiB")
    need = job.oom["step_needs"]
    assert job.oom["step"] > 2 and need["bytes"] == pytest.approx(peak, rel=0.1)
    assert need["bytes"] <= peak or not need["lower_bound"]
    assert ("\nSTEP NEEDS About " in job.printed_report) != need["lower_bound"]
