"""Jobs as people write them, each made for one cause by an author who had not seen the rules."""

import pytest
from harness import JAXES, TENSORFLOWS, TESTS, TORCHES, python_of, run

JOBS = sorted((TESTS / "jobs/field").glob("*.py"))
# All of them take a quarter of an hour.
ALWAYS = ["bert_trainer", "batched_generate", "lightning_epoch_metric", "keras_while_tuning"]


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(
            path, id=path.stem, marks=[] if path.stem.split("__")[1] in ALWAYS else pytest.mark.long
        )
        for path in JOBS
    ],
)
def test_the_first_cause_is_the_one_in_its_name(tmp_path, path):
    text = path.read_text()
    environment = (TORCHES if "torch" in text else JAXES if "jax" in text else TENSORFLOWS)[0]
    env = {"OMP_NUM_THREADS": "1", "XLA_FLAGS": "--xla_gpu_enable_triton_gemm=false"}
    job = run(tmp_path, [python_of(environment), path], size="2GiB", env=env)
    first = [cause["id"] for cause in job.oom["causes"][:1]]
    assert first == [path.stem.split("__")[0].replace("_", "-")]
