"""The PyTorch adapter, on PyPI's wheels. Expected values are PyTorch's own, or arithmetic."""

import re

import pytest
from harness import (
    HEADLINE,
    MIB,
    TESTS,
    TORCHES,
    Job,
    by_layer,
    bytes_of,
    line_in,
    line_of,
    python_of,
    run,
    select,
)

SCENARIOS = TESTS / "jobs/scenarios.py"
ALL = [name for name in TORCHES if not name.startswith("torch-1.8@")]
MODERN = [name for name in ALL if name.startswith("torch-2")]


@pytest.fixture(params=ALL)
def torch(request):
    return request.param


@pytest.fixture
def scenario(tmp_path, torch):
    def start(*arguments, **options):
        # So that operators take the path that they take on a real GPU.
        options["env"] = {"WHYOOM_SIM_VALUES": "0", **options.get("env", {})}
        return run(tmp_path / options.get("how", "run"), command(torch, *arguments), **options)

    return start


def command(torch, *arguments):
    return [python_of(torch), SCENARIOS, *arguments]


def check_counters(job, moment=None):
    ledger = (moment or job.oom)["ledger"]
    assert ledger["tensors"] == job.facts["allocated"]
    assert ledger["tensors"] + ledger["pool_unused"] == job.facts["reserved"]
    assert (ledger["outside_pool"], ledger["unexplained"]) == (0, 0)


def check_request(job, marker, **expected):
    request = job.oom["request"]
    assert {key: request[key] for key in expected} == expected
    assert line_in(request, SCENARIOS) == line_of(SCENARIOS, marker)
    failed = job.printed_report.split("\n\n")[2]
    assert f"scenarios.py:{line_of(SCENARIOS, marker)}" in failed
    assert job.oom["outcome"] == "fatal"
    check_counters(job)


@pytest.mark.parametrize("model", ["resnet", "gpt2", "gan"])
@pytest.mark.parametrize("torch", MODERN)
def test_real_models(tmp_path, torch, model):
    job = run(tmp_path, [python_of(torch), TESTS / "jobs/models.py", model], size="2GiB")
    planted, fatal = job.process["ooms"]
    check_counters(job)
    assert (fatal["outcome"], fatal["step"]) == ("fatal", job.facts["step"])
    assert job.err.index("OutOfMemoryError") < job.err.index(job.printed_report)
    for moment in (planted, fatal):
        tensors = moment["ledger"]["tensors"]
        groups = moment["allocations"]
        shaped = sum(
            g["bytes"] for g in groups if g["shape"] is not None or g["role"] == "workspace"
        )
        assert shaped >= 0.98 * tensors and moment["coverage"]["layer"] >= 0.98
        assert all(g["layer"] is not None or g["stack"] for g in groups)
        assert all(g["op"] and (g["dtype"] or g["role"] == "workspace") for g in groups)

    def full_name(group):
        return f"{group['model']}/{group['layer']}"

    for role in ("parameter", "gradient", "optimizer"):
        assert by_layer(planted, full_name, role=role) == job.facts[role]
    activations = by_layer(planted, full_name, role="activation")
    leaves = job.facts["activation"]
    assert sum(leaves.values()) > 0
    assert {name: activations.get(name, 0) for name in leaves} == leaves
    assert "site-packages" not in job.printed_report
    if model == "gan":
        assert "Generator" in job.printed_report and "Discriminator:" in job.printed_report
    else:
        assert set(re.findall(r"\w+\.py", job.printed_report)) == {"models.py", "facts.py"}


def test_failure_in_forward(scenario):
    job = scenario("in_forward")
    place = {"model": "Net", "layer": "layers.1", "op": "sin", "phase": "forward"}
    check_request(job, "sin", bytes=64 * MIB, shape=[65536, 256], dtype="float32", **place)
    assert job.oom["step"] == 3
    (x,) = select(job.oom, role="input")
    assert (x["bytes"], x["layer"]) == (64 * MIB, None)
    assert line_in(x, SCENARIOS) == line_of(SCENARIOS, "batch")
    layers = ["layers.0", "layers.0.mlp", "layers.1.mlp"]
    assert by_layer(job.oom, role="activation") == dict.fromkeys(layers, 64 * MIB)
    stack = job.oom["request"]["stack"]
    assert "binary" in stack[0] and stack[-1]["function"] == "<module>"


def test_failure_in_backward(scenario):
    job = scenario("in_backward")
    place = {"layer": "heads.main", "op": "AddmmBackward0", "phase": "backward"}
    check_request(job, "head", shape=[65536, 256], **place)


def test_failure_in_the_optimizer(scenario):
    job = scenario("in_optimizer")
    check_request(job, "step", shape=[4096, 4096], op="zeros_like", phase="optimizer")
    assert job.oom["step"] == 1
    assert by_layer(job.oom, role="gradient") == job.facts["gradient"]


def test_failure_while_moving_a_model(scenario):
    job = scenario("in_move")
    check_request(job, "move", shape=[4096, 4096], layer="layers.1.mlp", phase=None)
    assert by_layer(job.oom, role="parameter") == {"layers.0.mlp": 64 * MIB + 4096 * 4}


def test_failure_of_the_very_first_allocation(scenario):
    request = scenario("in_first_move").oom["request"]
    assert (request["model"], request["layer"], request["bytes"]) == ("Sequential", "0", 1250 * MIB)


def test_failure_in_a_function_written_in_python(scenario):
    job = scenario("in_custom_function")
    check_request(job, "custom", layer="", op="ExpandBackward", phase="backward")


@pytest.mark.parametrize("what", ["module", "method"])
@pytest.mark.parametrize("kind", ["reentrant", "plain"])
def test_failure_while_recomputing_a_checkpoint(scenario, torch, kind, what):
    job = scenario("in_recompute", kind, what)
    # From 2.1 on, the newer kind stops recomputing once it has the input of `sin`.
    op = "sin" if kind == "reentrant" or torch not in MODERN else "SinBackward0"
    request = job.oom["request"]
    assert (request["layer"], request["op"], request["phase"]) == ("layers.1", op, "backward")
    assert line_in(request, SCENARIOS) == line_of(SCENARIOS, "sin")
    if torch in MODERN:  # with no observer, the recomputed tensors are gone before they are counted
        check_counters(job)
    assert bytes_of(job.oom, layer="layers.1.mlp", role="activation") == 64 * MIB


def test_failure_under_a_memory_fraction(scenario):
    job = scenario("under_a_cap")
    request = job.oom["request"]
    assert (request["bytes"], request["dtype"]) == (1001 * 333 * 333 * 2, "float16")
    assert job.oom["ledger"]["free"] == 1024 * MIB


def test_shapes_dtypes_and_operators(scenario):
    groups = scenario("kinds_of_tensor").oom["allocations"]
    assert sorted((group["op"], group["shape"], group["dtype"]) for group in groups) == [
        ("add", [3, 5], "float32"),
        ("cos", [3, 5], "float32"),
        ("gt", [3, 5], "bool"),
        ("mul", [3, 5], "float32"),
        ("randn", [3, 5], "float32"),
        ("softmax", [3, 5], "float32"),
        ("sum", [5], "float32"),
        ("to", [5, 3], "bfloat16"),
        ("zeros", [2] * 21, "int8"),
    ]


@pytest.mark.parametrize("torch", MODERN)
def test_loaded_and_copied_tensors_have_shapes(scenario):
    groups = scenario("loaded_first").oom["allocations"]
    forms = sorted((group["shape"], group["dtype"]) for group in groups)
    assert forms == [([70, 9], "float32"), ([300, 200], "float16"), ([300, 200], "float16")]


def test_parameters_belong_to_their_layers_however_they_were_made(scenario):
    job = scenario("ownership")
    for model in ("moved", "copied", "Sequential", "Bilinear"):
        assert by_layer(job.oom, model=model, role="parameter") == job.facts[model]
    assert select(job.oom, model="Sequential", shape=[32, 64], dtype="float32")
    assert set(by_layer(job.oom, model="copied", role="activation")) == {"layers.1", "layers.1.mlp"}


def test_stacks_that_look_alike_are_told_apart(tmp_path, torch):
    job = run(tmp_path, [python_of(torch), TESTS / "jobs/repeated_stacks.py"], keep=True)
    outside_modules, in_modules = 4 + 14 + 12, 4 + 4 + 12 + 24 + 8 + 2
    assert len(job.facts) == 2 * (outside_modules + in_modules)
    for rows, expected in job.facts.items():
        (group,) = select(job.process["last"][0], shape=[int(rows), 1])
        stack = [[frame["function"], frame["file"], frame["line"]] for frame in group["stack"]]
        assert {"stack": stack, "op": group["op"], "layer": group["layer"]} == expected


def test_a_filter_on_system_calls_does_not_end_the_job(scenario):
    job = scenario("filtered")
    check_counters(job)
    assert by_layer(job.oom, role="gradient") == {"mlp": 4 * (256 * 256 + 256)}


def test_short_lived_modules_do_not_confuse_the_names(scenario):
    groups = select(scenario("short_lived_modules").oom, role="activation")
    blocks = {f"features.{index}{part}" for index in (1, 2) for part in ("", ".mlp")}
    expected = {("Sliced", name) for name in blocks - {"features.2"} | {""}} | {("MSELoss", "")}
    assert {(group["model"], group["layer"]) for group in groups} == expected


def test_ddp(tmp_path, torch):
    env = {"WHYOOM_SIM_DEVICES": "2", "GLOO_SOCKET_IFNAME": "lo"}
    words = command(torch, "distributed", tmp_path / "store")
    ranks = [Job(tmp_path / rank, words, env={**env, "RANK": rank}) for rank in "01"]
    healthy, failed = (rank.wait() for rank in ranks)
    assert healthy.files == [] and HEADLINE not in healthy.err
    check_request(failed, "sin", model="Net", layer="layers.1")
    assert (failed.process["rank"], failed.oom["device"], failed.oom["step"]) == (1, 1, 3)
    assert by_layer(failed.oom, role="parameter") == failed.facts["parameter"]
    parameters = 2 * (256 * 256 + 256) + 256 * 8 + 8
    assert (
        bytes_of(failed.oom, role="communication", dtype="float32")
        == -(-parameters * 4 // 512) * 512
    )


def test_two_devices(scenario):
    job = scenario("two_devices", env={"WHYOOM_SIM_DEVICES": "2"})
    check_counters(job)
    assert (job.oom["device"], list(by_layer(job.oom))) == (1, ["heads.main"])
    assert job.process["peaks"][0]["ledger"]["tensors"] >= job.facts["on_0"] > 0


def test_seventy_layers_fold_into_a_screen(scenario):
    lines = scenario("deep").printed_report.splitlines()
    assert len(lines) <= 25 and max(map(len, lines[:-1])) <= 100  # a command is not wrapped
    assert any(re.search(r"layers\.\[0-69\]\.mlp +\w+ +70 x \[256,256\]", x) for x in lines)


def test_a_layers_name_stays_text(scenario):
    job = scenario("hostile_names")
    assert job.facts["name"] in by_layer(job.oom)
    assert "\x1b" not in job.printed_report and "\\x1b" in job.printed_report
    assert max(map(len, job.printed_report.splitlines()[:-1])) <= 100


def test_a_batch_size_search_gets_no_report(scenario):
    job = scenario("batch_search", keep=True)
    assert job.code == 0 and HEADLINE not in job.err
    assert job.process["oom_count"] == job.facts["failures"] > 4
    assert {oom["outcome"] for oom in job.process["ooms"]} == {"recovered"}


def test_a_later_failure_is_not_blamed_on_a_recovered_oom(scenario):
    job = scenario("batch_search", "then-fail")
    assert job.code == 1 and HEADLINE not in job.err and "went on after" in job.err
    assert (job.oom["outcome"], job.report["verdict"]) == ("recovered", "undecided")


def test_the_pools_own_retry_is_no_oom(scenario):
    job = scenario("pool_retry", keep=True)
    assert (job.facts["retries"], job.process["ooms"]) == (1, [])
    assert job.process["last"][0]["ledger"]["pool_unused"] == 700 * MIB


@pytest.mark.parametrize("torch", MODERN)
def test_a_workspace_that_cudnn_does_without_is_no_oom(scenario):
    job = scenario("workspace_fallback")
    assert job.facts["workspace"] > 0 and job.facts["caught"] == 1
    assert HEADLINE not in job.err and job.process["ooms"] == []


def test_a_caught_oom_in_an_idle_job_is_reported_provisionally(tmp_path):
    job = Job(tmp_path, command(ALL[0], "notebook"), "preload")
    seen = ""
    for line in job.child.stderr:
        seen += line
        if line.startswith("Full report"):
            break
    assert "provisional" in seen and "sin in layers.1" in seen
    assert job.wait().code == 0


@pytest.mark.parametrize(("name", "step"), [("without_optimizer", 4), ("with_accumulation", 5)])
def test_steps(scenario, name, step):
    assert scenario(f"steps_{name}").oom["step"] == step


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_data_loader_workers_leave_no_trace(scenario, start):
    job = scenario("data_loader", start, how="preload")
    check_counters(job)
    assert job.printed_report and len(job.files) == 2


def test_training_in_four_threads(scenario):
    job = scenario("in_threads")
    check_counters(job)
    assert bytes_of(job.oom, role="parameter") == job.facts["parameter"]
    assert {layer["model"] for layer in job.oom["layers"]} == {f"Net#{n}" for n in range(1, 5)}


@pytest.mark.parametrize(
    "name",
    ["in_exit_handler", "beside_a_library_scan", "during_deep_destruction", "with_namesakes"],
)
def test_awkward_jobs_end_cleanly(scenario, name):
    job = scenario(name)
    assert job.code == 0 and "Error" not in job.err and "whyoom: peak" in job.err


def test_a_job_that_adopts_orphans_does_not_wait_for_the_watcher(scenario):
    assert scenario("as_a_subreaper", how="preload").printed_report


def test_a_swapped_part_takes_its_place_in_the_model(scenario):
    check_request(scenario("swapped_head"), "head", model="Net", layer="heads.main")


def test_layers_lost_to_torchscript_are_said_to_be_missing(tmp_path):
    oom = run(tmp_path, command(ALL[1], "scripted")).oom  # the newest has no TorchScript
    coverage = oom["coverage"]
    assert oom["step"] == 1
    assert coverage["layer"] < 0.5 and "compiled" in coverage["missing"][0]


def test_sigkill(scenario):
    job = scenario("killed")
    last = job.process["last"][0]
    assert (job.code, job.process["ended"], last["step"]) == (-9, "vanished", 4)
    check_counters(job, last)
    assert by_layer(last, role="parameter") == job.facts["parameter"]
    assert by_layer(last, role="optimizer").keys() == job.facts["parameter"].keys()
    assert job.process["peaks"][0]["ledger"]["tensors"] == job.facts["peak"]


def test_the_job_is_the_same_with_and_without_us(scenario):
    bare, watched = (scenario("observable", how=how) for how in ("bare", "preload"))
    assert bare.facts["freed"] == [True] * 3 and "out of memory" in bare.err
    assert (watched.code, watched.out) == (bare.code, bare.out)
    assert watched.err == bare.err + "\n" + watched.printed_report


@pytest.mark.parametrize("torch", [name for name in TORCHES if name.startswith("torch-1")])
def test_pytorch_1_has_its_pool_line_and_oom(tmp_path, torch):
    source = TESTS / "jobs/elementwise.py"
    job = run(tmp_path, [python_of(torch), source])
    ledger = job.oom["ledger"]
    assert sum(ledger[row] or 0 for row in ("tensors", "pool_unused", "outside_pool")) == job.facts
    assert (len(job.process["ooms"]), job.oom["request"]["bytes"]) == (1, 100 * MIB)
    assert f"elementwise.py:{line_of(source, 'scale')}" in job.printed_report.split("\n\n")[2]


ALLOCATORS = ["expandable_segments:True", "backend:cudaMallocAsync"]


@pytest.mark.parametrize("setting", ALLOCATORS)
@pytest.mark.parametrize("torch", MODERN)
def test_other_allocators_give_as_full_a_report(scenario, setting):
    env = {"PYTORCH_CUDA_ALLOC_CONF": setting, "WHYOOM_SIM_CONTEXT_BYTES": str(50 * MIB)}
    job = scenario("with_any_allocator", env=env)
    (oom,) = job.process["ooms"]
    ledger, request = oom["ledger"], oom["request"]
    assert (ledger["tensors"], ledger["tensors"] + ledger["pool_unused"]) == (
        job.facts["allocated"],
        job.facts["reserved"],
    )
    assert (ledger["outside_pool"], ledger["context"], ledger["unexplained"]) == (0, 50 * MIB, 0)
    assert (oom["coverage"]["shape"], oom["coverage"]["layer"], oom["step"]) == (1, 1, 3)
    assert (request["shape"], request["layer"]) == ([65536 * 3, 256], "layers.0")
    assert bytes_of(oom, layer="layers.1.mlp", role="parameter") == (256 * 256 + 256) * 4


@pytest.mark.parametrize("torch", MODERN)
def test_the_asynchronous_backend_under_a_memory_fraction(scenario):
    job = scenario("under_a_cap", env={"PYTORCH_CUDA_ALLOC_CONF": ALLOCATORS[1]})
    assert job.oom["request"]["shape"] == [1001, 333, 333] and job.printed_report


@pytest.mark.parametrize("torch", MODERN)
def test_cublas_finds_no_room_outside_the_pool(scenario):
    job = scenario("cublas_on_a_full_card", env={"WHYOOM_SIM_LIBRARY_BYTES": str(100 * MIB)})
    assert "CUBLAS_STATUS_ALLOC_FAILED" in job.err and "for cuBLAS" in job.printed_report
    assert line_in(job.oom["request"], SCENARIOS) == line_of(SCENARIOS, "product")


@pytest.mark.parametrize("torch", MODERN)
def test_a_fault_has_its_python_line_and_the_version(scenario, torch):
    job = scenario("until_a_fault", env={"WHYOOM_SIM_FAULT_AT": "50"})
    assert "illegal memory access" in job.err and job.report["verdict"] == "not-memory"
    assert line_in(job.process["fault"], SCENARIOS) == line_of(SCENARIOS, "item")
    assert f"torch-{job.process['versions']['PyTorch']}".startswith(torch.split("@")[0])
