"""One added line covers every rank under real launchers, and the job gets one answer."""

import re
import shlex

import pytest
import slurm
from harness import (
    BUILD,
    CACHE,
    HEADLINE,
    LIBRARY,
    MIB,
    PROGRAM,
    ROOT,
    TESTS,
    TORCHES,
    WHYOOM,
    line_in,
    line_of,
    python_of,
    read_report,
    run,
    simulator_alone,
    whyoom,
)
from ranks import ONE_LINE, RANK, WITH_WHYOOM, differences, fates, in_one_line

DATA_PARALLEL = TESTS / "jobs/data_parallel.py"
PYTHON = python_of(TORCHES[0])
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "oob_tcp_if_include", "lo"]
RANK_2_FAILS = ["meet=4", "sleep", "2:meet=4", "2:sleep=1", "2:overflow"]
ON_LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "WHYOOM_SIM_DEVICES": "4", "OMP_NUM_THREADS": "1"}


@pytest.fixture(scope="module")
def cluster():
    with slurm.cluster() as variables:
        yield {**variables, **WITH_WHYOOM}


def sbatch(folder, cluster, options, command):
    script = ROOT / "scripts/slurm.sbatch"
    words = ["sbatch", "--wait", "--parsable", "--output=log", "--open-mode=append", *options]
    job = run(folder, [*words, script, *command], "bare", env=cluster)
    return job.code, job.out.strip(), (folder / "log").read_text()


def test_slurm_with_a_rank_that_fails_first(tmp_path, cluster):
    code, job, log = sbatch(tmp_path, cluster, ["-N2", "-n4"], [*RANK, *RANK_2_FAILS])
    assert code != 0, log
    report = read_report(tmp_path / f"whyoom-{job}")
    first = report["processes"][0]
    assert report["first_failure"] == {"pid": first["pid"], "rank": 2, "host": "n2", "tied": False}
    assert fates(report["runs"][0]) == {"failed": [2], "followed": [0, 1, 3]}
    assert sorted(path.name for path in tmp_path.glob("*/*.rec")) == sorted(
        f"whyoom-{job}-n{1 + one['rank'] // 2}-r{one['rank']}-{one['pid']}.rec"
        for one in report["processes"]
    )
    assert f"rank 2 of 4 in job {job} failed first: GPU memory" in log
    assert "0-1,3: only died waiting" in in_one_line(log)


def test_slurm_kills_a_rank_for_host_memory(tmp_path, cluster):
    actions = ["meet=2", "sleep", "1:meet=2", "1:hog"]
    code, job, log = sbatch(tmp_path, cluster, ["-N2", "-n2", "--mem=400M"], [*RANK, *actions])
    assert code != 0 and "exceeded memory limit" in log
    folder = tmp_path / f"whyoom-{job}"
    report = read_report(folder)
    assert (report["verdict"], report["first_failure"]["rank"]) == ("host-memory", 1)
    host = report["processes"][0]["host_memory"]
    assert host["limit"] == 400 * MIB < host["peak"]
    text = whyoom("report", folder).stdout
    assert "host memory, not the GPU" in text.splitlines()[0]
    assert re.search(r"--mem=[12]G", text)


def test_a_slurm_array_and_a_clean_job(tmp_path, cluster):
    _, job, log = sbatch(tmp_path, cluster, ["--array=0-1"], [*RANK, "overflow"])
    report = read_report(*tmp_path.glob("whyoom-*"))
    assert sorted(one["job"] for one in report["processes"]) == [f"{job}_0", f"{job}_1"], log
    assert report["runs"] == []

    clean = tmp_path / "clean"
    assert sbatch(clean, cluster, ["-N2", "-n2"], RANK)[::2] == (0, "")
    assert [path.name for path in clean.iterdir()] == ["log"]


@pytest.mark.parametrize("off", ["", "1"])
def test_an_administrators_prolog(tmp_path, cluster, off):
    command = ["srun", f"--task-prolog={ROOT}/scripts/task-prolog", *RANK, "overflow"]
    env = {**cluster, "WHYOOM_LIBRARY": str(LIBRARY), "WHYOOM_OFF": off}
    job = run(tmp_path, command, "bare", env=env)
    assert "the job's own message" in job.err and (HEADLINE in job.err) == (not off)


@pytest.mark.long
def test_inside_apptainer(tmp_path):
    image = tmp_path / "image"
    for name in ("usr", "etc", "tmp", "proc", "sys", "dev"):
        (image / name).mkdir(parents=True)
    for name in ("bin", "lib", "lib64"):
        (image / name).symlink_to(f"usr/{name}")
    container = ["apptainer", "exec", "--userns", "--no-privs", "--bind", f"/usr,{BUILD}", image]
    inside = [WHYOOM, "run", "--simulate", "1GiB", "--", PROGRAM, "fail"]
    env = {"PATH": f"{CACHE}/apptainer/bin:{WITH_WHYOOM['PATH']}", "LD_PRELOAD": "", "RANK": "3"}
    job = run(tmp_path / "job", [*container, *inside], "bare", env=env)
    assert job.code == 1 and "cuda_program.cpp:" in job.printed_report
    assert job.process["rank"] == 3


def check_longer_batch(job, world):
    assert job.code != 0 and job.err.count(HEADLINE) == 1, job.err
    assert job.report["first_failure"]["rank"] == 1
    (one,) = job.report["runs"]
    assert fates(one) == {"failed": [1], "followed": [r for r in range(world) if r != 1]}
    assert re.search(r"\[8,32768,256\].*\[8,128,256\]", differences(one)["batch"])
    oom = job.report["processes"][0]["ooms"][-1]
    assert (oom["device"], oom["step"]) == (int(job.report["processes"][0]["host"] != "n2"), 3)
    assert line_in(oom["request"], DATA_PARALLEL) == line_of(DATA_PARALLEL, "step")


def test_torchrun_under_srun(tmp_path, cluster):
    """One launcher on each node."""
    (port,) = slurm.free_ports(1)
    torchrun = f"{PYTHON} -m torch.distributed.run --nnodes 2 --node-rank $SLURM_PROCID"
    task = f"{torchrun} --master-addr 127.0.0.1 --master-port {port} {DATA_PARALLEL}"
    script = f"{ONE_LINE}; srun -N2 --mem=3500M bash -c {shlex.quote(task)}"
    job = run(tmp_path, ["bash", "-c", script], "bare", env={**cluster, **ON_LOOPBACK})
    check_longer_batch(job, 2)


@pytest.mark.parametrize(
    "launcher",
    [
        "torch.distributed.run --nproc-per-node 3 --master-addr 127.0.0.1 --master-port {}",
        pytest.param(
            "accelerate.commands.launch --multi_gpu --num_processes 3 --main_process_port {}",
            marks=pytest.mark.long,
        ),
        pytest.param(
            "deepspeed.launcher.runner --num_gpus 3 --master_addr 127.0.0.1 --master_port {}",
            marks=pytest.mark.long,
        ),
    ],
    ids=["torchrun", "accelerate", "deepspeed"],
)
def test_pytorchs_launchers(tmp_path, launcher):
    words = launcher.format(*slurm.free_ports(1)).split()
    job = run(tmp_path, [PYTHON, "-m", *words, DATA_PARALLEL], env=ON_LOOPBACK)
    check_longer_batch(job, 3)
    assert job.err.count("rank 1 of 3 in the job failed first: GPU memory") == 1


@pytest.mark.parametrize("around", ["mpirun", "each rank"])
def test_open_mpi(tmp_path, around):
    inside = [WHYOOM, "run", "--"] if around == "each rank" else []
    command = [*MPIRUN, "-np", "4", *inside, *RANK, *RANK_2_FAILS]
    job = run(tmp_path, command, "bare" if inside else "run")
    assert job.code != 0 and job.err.count(HEADLINE) == 1
    assert fates(job.report["runs"][0]) == {"failed": [2], "followed": [0, 1, 3]}


def test_the_lsf_script_with_lsfs_variables(tmp_path):
    env = {**WITH_WHYOOM, "LSB_JOBID": "4711", "LSB_JOBINDEX": "7", "LSB_CG_MEMLIMIT": "0x80000000"}
    command = [ROOT / "scripts/lsf.bsub", *MPIRUN, "-np", "4", *RANK, *RANK_2_FAILS]
    job = run(tmp_path, command, "bare", env=env)
    assert job.code != 0 and "rank 2 of 4 in job 4711_7 failed first" in job.err
    assert len(list(tmp_path.glob("whyoom-4711-7/whyoom-4711_7-*-r?-*.rec"))) == 4
    report = read_report(tmp_path / "whyoom-4711-7")
    assert report["processes"][0]["host_memory"]["limit"] == 2048 * MIB


def test_what_was_preloaded_stays_preloaded(tmp_path):
    other = BUILD / "tests/libinterposer.so"
    before = f"{other}:{simulator_alone('1GiB')['LD_PRELOAD']}"
    for number, words in enumerate([[WHYOOM, "run", "--"], [ROOT / "scripts/lsf.bsub"]]):
        env = {**WITH_WHYOOM, "LD_PRELOAD": before}
        job = run(tmp_path / str(number), [*words, "printenv", "LD_PRELOAD"], "bare", env=env)
        assert job.out.strip() == f"{LIBRARY}:{before}"
