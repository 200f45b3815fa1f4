"""Each way to install, used from outside the checkout."""

import fcntl
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from harness import (
    BUILD,
    CACHE,
    PROGRAM,
    ROOT,
    TESTS,
    TORCHES,
    WHYOOM,
    clean_environment,
    line_of,
    python_of,
    run,
)

PYTHON = python_of("packaging")
TOOLCHAIN = CACHE / "toolchain"
OLD_GLIBC = TOOLCHAIN / "x86_64-conda-linux-gnu/sysroot/lib64"
RACES = TESTS / "programs/loader_races.cpp"
HIDE_SYSTEM = "-DCMAKE_IGNORE_PREFIX_PATH=/;/usr;/usr/local"


def attempt(*command, env=None, timeout=3000, **options):
    variables = {**clean_environment(), **(env or {})}
    return subprocess.run(
        command, env=variables, capture_output=True, text=True, timeout=timeout, **options
    )


def succeed(*command, **options):
    done = attempt(*command, **options)
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-5000:]
    return done.stdout


def pip_install(*arguments, python=PYTHON, **options):
    return succeed(PYTHON, "-m", "pip", "--python", python, "install", *arguments, **options)


def make_venv(folder, python=PYTHON):
    succeed(python, "-m", "venv", "--without-pip", folder)
    return folder / "bin/python"


def check_reports(whyoom, home, folder, job=(PROGRAM, "fail"), wanted="cuda_program.cpp:"):
    """Both ways in give a report, with nothing but the files in `home`."""
    folder.mkdir()
    simulate = (whyoom, "run", "--simulate", "1GiB", "--")
    preloads = succeed(*simulate, "printenv", "LD_PRELOAD").strip().split(":")
    library = succeed(whyoom, "library").strip()
    assert preloads[0] == library and all(home in Path(path).parents for path in preloads)

    link = folder / "link.so"
    link.symlink_to(library)
    alone = {
        "LD_PRELOAD": ":".join([str(link), *preloads[1:]]),
        "WHYOOM_SIM_BYTES": str(1 << 30),
        "WHYOOM_SIM_STATE": str(folder / "cards"),
    }
    for prefix, variables in (simulate, {}), ((), alone):
        done = attempt(*prefix, *job, cwd=folder, env=variables, timeout=120)
        assert done.returncode == 1 and "Full report" in done.stderr, done.stderr
        assert wanted in done.stderr[done.stderr.index("\nFAILED") :]


def check_races(whyoom, home, folder, compiler, adapt=lambda program: None):
    flags = ("-std=c++20", "-g", "-pthread", "-static-libstdc++", "-static-libgcc", RACES)
    (runtime,) = home.rglob("libcudart.so.13")
    program, plugin = folder / "races", folder / "plugin.so"
    succeed(compiler, *flags, runtime, "-ldl", "-o", program)
    succeed(compiler, *flags, runtime, "-DPLUGIN", "-shared", "-fPIC", "-o", plugin)
    adapt(program)
    place = f"loader_races.cpp:{line_of(RACES, 'overflow')}"
    check_reports(whyoom, home, folder / "job", (program, plugin), place)


def as_built(variable):
    cache = (BUILD / "CMakeCache.txt").read_text()
    return re.search(rf"^{variable}:\w+=(.*)", cache, re.MULTILINE)[1]


def install_from_git(folder, *settings):
    """Installs the working tree in `folder`/venv. The wheel stays in `folder`/cache."""
    repository = folder / "repository"
    listed = succeed("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).is_file(), listed.split("\0")):
        (repository / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, repository / name)
    git = ("git", "-C", repository, "-c", "user.name=A", "-c", "user.email=a@example.org")
    for step in ("init",), ("add", "."), ("commit", "--no-gpg-sign", "-m", "All"):
        succeed(*git, *step)
    url = f"git+{repository.as_uri()}@{succeed(*git, 'rev-parse', 'HEAD').strip()}"

    # Commands that are the same as those of scripts/build come from its ccache.
    (folder / "tmp").mkdir()
    variables = {
        "TMPDIR": str(folder / "tmp"),
        "CCACHE_BASEDIR": str(folder / "tmp"),
        "CCACHE_DIR": str(CACHE / "ccache"),
        "CCACHE_MAXSIZE": "300M",
        "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
        "CXX": as_built("CMAKE_CXX_COMPILER"),
        "CMAKE_GENERATOR": as_built("CMAKE_GENERATOR"),
        "CMAKE_BUILD_PARALLEL_LEVEL": str(len(os.sched_getaffinity(0))),
    }
    settings += ("-Cbuild-dir=build", "-Ccmake.define.WHYOOM_WERROR=ON")
    python = make_venv(folder / "venv")
    pip_install("--cache-dir", folder / "cache", *settings, url, python=python, env=variables)
    shutil.rmtree(repository)


@pytest.fixture(scope="session")
def once(tmp_path_factory, worker_id):
    """Fills a folder once for all of pytest's workers."""
    base = tmp_path_factory.getbasetemp()
    base = base if worker_id == "master" else base.parent

    def made(name, make):
        with open(base / f"{name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (base / name).exists():
                (base / name).mkdir()
                make(base / name)
                (base / f"{name}.done").touch()
        assert (base / f"{name}.done").exists(), f"{name} failed in another test"
        return base / name

    return made


@pytest.fixture
def from_git(once):
    setting = "-Ccmake.define.WHYOOM_CUDA_HEADERS=" + as_built("WHYOOM_CUDA_HEADERS")
    return once("from-git", lambda folder: install_from_git(folder, setting))


@pytest.fixture
def wheel(from_git):
    (built,) = (from_git / "cache").rglob("whyoom-*-py3-none-linux_x86_64.whl")
    return built


@pytest.fixture
def packages(once):
    places = {"WHYOOM_BUILD": str(BUILD), "WHYOOM_CACHE": str(CACHE)}
    return once("packages", lambda folder: succeed(ROOT / "scripts/package", folder, env=places))


def test_a_git_url(from_git, tmp_path):
    check_reports(from_git / "venv/bin/whyoom", from_git / "venv", tmp_path / "job")


@pytest.mark.parametrize("way", ["venv", "user", "target", "uv"])
def test_the_wheel_after_a_move_and_through_a_link(wheel, tmp_path, way):
    first, home = tmp_path / "first", tmp_path / "moved[1]"
    if way == "venv":
        pip_install("--no-index", wheel, python=make_venv(first))
    elif way == "user":
        variables = {"PYTHONUSERBASE": str(first), "PIP_BREAK_SYSTEM_PACKAGES": "1"}
        pip_install("--no-index", "--user", wheel, python=PYTHON.resolve(), env=variables)
    elif way == "target":
        pip_install("--no-index", "--target", first, wheel)
    else:
        uv = (PYTHON.with_name("uv"), "pip", "install", "--no-cache", "--no-index")
        succeed(*uv, "--python", make_venv(first), wheel)
    first.rename(home)
    (tmp_path / "link").symlink_to(home / "bin/whyoom")
    check_reports(tmp_path / "link", home, tmp_path / "job")


def test_pips_command_hands_the_job_its_signals_and_variables_unchanged(from_git):
    def seen(*whyoom):
        show = "grep ^Sig[IB] /proc/self/status; echo $LC_CTYPE"
        plain = {"LANG": "C", "LC_ALL": "", "LC_CTYPE": ""}  # which Python would replace
        return succeed(*whyoom, "run", "--", "sh", "-c", show, env=plain).splitlines()

    assert seen(from_git / "venv/bin/whyoom") == seen(WHYOOM)
    assert seen(from_git / "venv/bin/python", "-m", "whyoom")[:2] == seen(WHYOOM)[:2]


@pytest.mark.parametrize(
    ("name", "version", "function"),
    [("libcuda.so", 1, "cuDeviceGetCount"), ("libcudart.so", 13, "cudaGetLastError")],
)
def test_the_wheels_short_names_open_the_same_simulator(from_git, name, version, function):
    code = f"""from ctypes import *
for name in "{name}", "{name}.{version}": print(cast(CDLL(name).{function}, c_void_p).value)"""
    whyoom = from_git / "venv/bin/whyoom"
    short, full = succeed(whyoom, "run", "--simulate", "1GiB", "--", PYTHON, "-c", code).split()
    assert short == full


def test_cmake_install_after_a_move(tmp_path):
    succeed("cmake", "--install", BUILD, "--prefix", tmp_path / "first")
    home = (tmp_path / "first").rename(tmp_path / "moved")
    check_reports(home / "bin/whyoom", home, tmp_path / "job")
    assert (home / "lib/whyoom-sim/libcuda.so").resolve() == home / "lib/whyoom-sim/libcuda.so.1"

    spaced = home.rename(tmp_path / "a b")
    warned = attempt(spaced / "bin/whyoom", "library")
    assert warned.stdout == f"{spaced}/lib/libwhyoom.so\n" and "a space" in warned.stderr


def test_a_partial_install_says_what_it_lacks(from_git, tmp_path):
    def refusal(*command):
        done = attempt(*command)
        assert (done.returncode, done.stdout) == (2, "")
        return done.stderr

    succeed("cmake", "--install", BUILD, "--prefix", tmp_path)
    shutil.rmtree(tmp_path / "lib/whyoom-sim")
    assert "no simulator" in refusal(tmp_path / "bin/whyoom", "run", "--simulate", "1GiB", "true")
    shutil.rmtree(tmp_path / "lib")
    assert "libwhyoom.so is missing" in refusal(tmp_path / "bin/whyoom", "library")
    shutil.copy(from_git / "venv/bin/whyoom", tmp_path / "bin/launcher")
    assert "python -m whyoom" in refusal(tmp_path / "bin/launcher", "library")


def test_a_download_that_is_absent_or_altered_stops_the_build(tmp_path):
    def refusal():
        mirror = f"-DWHYOOM_CONDA_FORGE={(tmp_path / 'mirror').as_uri()}"
        done = attempt("cmake", "-S", ROOT, "-B", tmp_path / "build", HIDE_SYSTEM, mirror, *tools)
        assert done.returncode != 0
        return " ".join(done.stderr.split())

    tools = [f"-DCMAKE_MAKE_PROGRAM={shutil.which('make')}", "-DCMAKE_CXX_COMPILER=c++"]
    url = re.search(r"needs cli11, and file://(\S+) could not be downloaded", refusal())
    Path(url[1]).parent.mkdir(parents=True)
    Path(url[1]).write_text("something else")
    assert "has the wrong checksum" in refusal()


def test_a_notebook_whose_kernel_is_running(wheel, tmp_path):
    pip_install("--no-index", "--target", tmp_path / "target", wheel)
    notebook = "notebook@" + TORCHES[0].split("@")[1]
    (ipykernel,) = (CACHE / notebook).glob("lib/*/site-packages")
    variables = {"PYTHONPATH": f"{tmp_path / 'target'}:{ipykernel}", "HOME": str(tmp_path)}
    # Under pytest, ipykernel would not show what is written to the kernel's descriptors.
    user = ["env", "-u", "PYTEST_CURRENT_TEST", python_of(notebook), TESTS / "jobs/notebook.py"]
    seen = run(tmp_path / "job", [*user, python_of(TORCHES[0])], "bare", env=variables).facts

    assert "would lose weights" in seen["with variables"] and seen["kept"] == "precious\n"
    assert "restarting" in seen["restart"] and seen["queued"] == ""
    assert seen["again"] == "whyoom is on.\n" and len(set(seen["pids"])) == 1
    assert re.search(r"FAILED +4.00 GiB +shape\[16384,65536\].* in Sequential:1 ", seen["training"])
    assert seen["after"].endswith("2\n")


def test_no_deadlock_with_the_loader(tmp_path):
    check_races(WHYOOM, BUILD.resolve() / "lib", tmp_path, "c++")


@pytest.mark.long
def test_a_git_url_with_no_libraries_and_no_toolkit(tmp_path):
    install_from_git(tmp_path, "-Ccmake.define.WHYOOM_DOWNLOAD=ALL")
    check_reports(tmp_path / "venv/bin/whyoom", tmp_path / "venv", tmp_path / "job")


def unpack(packages, kind, home):
    if kind == "wheel":
        (built,) = packages.glob("*-py3-none-manylinux2014_x86_64*.whl")
        pip_install("--no-index", "--target", home, built)
    else:
        (built,) = packages.glob("*-linux-x86_64.tar.gz")
        home.mkdir()
        succeed("tar", "-xf", built, "--strip-components=1", "-C", home)
    return [path for path in home.rglob("*") if path.is_file() and is_elf(path)]


def is_elf(path):
    with open(path, "rb") as file:
        return file.read(4) == b"\x7fELF"


def onto_old_glibc(program):
    patchelf = PYTHON.with_name("patchelf")
    succeed(patchelf, "--set-interpreter", OLD_GLIBC / "ld-2.17.so", program)
    succeed(patchelf, "--force-rpath", "--add-rpath", OLD_GLIBC, program)


@pytest.mark.long
@pytest.mark.parametrize("kind", ["wheel", "tarball"])
def test_packages_ask_only_for_glibc_2_17(packages, tmp_path, kind):
    binaries = unpack(packages, kind, tmp_path / "home")
    tables = succeed("readelf", "--dynamic", "--version-info", *binaries)
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", tables))) <= 17
    assert set(re.findall(r"R(?:UN)?PATH.*\[(.*)\]", tables)) <= {"$ORIGIN"}
    allowed = r"lib(c|m|dl|rt|pthread|cuda|cudart|whyoom-sim-libraries)\.so|ld-linux"
    assert all(re.match(allowed, name) for name in re.findall(r"NEEDED.*\[(.*)\]", tables))

    (licenses,) = (tmp_path / "home").rglob("share/whyoom/licenses")
    names = {path.name for path in licenses.iterdir() if path.is_file() or any(path.iterdir())}
    assert names >= {"cli11", "elfutils", "fmt", "nlohmann_json", "spdlog", "zlib", "zstd-static"}
    assert names >= {"NOTICE.md", "GPL-3.0.txt", "LGPL-3.0.txt"}
    assert "sha256" in (licenses / "elfutils/recipe/recipe.yaml").read_text()


@pytest.mark.long
def test_the_source_archive_has_what_the_build_reads(packages):
    (sources,) = packages.glob("whyoom-*[0-9].[0-9].tar.gz")
    with tarfile.open(sources) as archive:
        held = {name.partition("/")[2] for name in archive.getnames()}
    folders = ("cmake", "cupti", "journal", "licenses", "preload", "python", "report", "sim")
    assert held >= set(succeed("git", "ls-files", "CMakeLists.txt", *folders, cwd=ROOT).split())


@pytest.mark.long
@pytest.mark.parametrize("glibc", ["2.17", "this machine's"])
@pytest.mark.parametrize("kind", ["wheel", "tarball"])
def test_packages_report_without_deadlock(packages, tmp_path, kind, glibc):
    home = tmp_path / "home"
    adapt = onto_old_glibc if glibc == "2.17" else lambda program: None
    for binary in unpack(packages, kind, home):
        if binary.name == "whyoom":
            adapt(binary)
    compiler = TOOLCHAIN / "bin/x86_64-conda-linux-gnu-g++"
    check_races(home / "bin/whyoom", home, tmp_path, compiler, adapt)


@pytest.mark.long
def test_pytorch_on_glibc_2_17(packages, tmp_path):
    home, python = tmp_path / "home", tmp_path / "python"
    unpack(packages, "tarball", home)
    original = python_of("torch-2.4@3.8")
    shutil.copy(original, python)
    prefix = original.resolve().parents[1]
    for program in python, home / "bin/whyoom":
        onto_old_glibc(program)
    libraries = f"LD_LIBRARY_PATH={OLD_GLIBC}:{prefix / 'lib'}:{TOOLCHAIN / 'lib'}"
    (site,) = original.parents[1].glob("lib/*/site-packages")
    code = """import os, signal, torch
signal.alarm(100)
assert os.confstr("CS_GNU_LIBC_VERSION") == "glibc 2.17"
model = torch.nn.ModuleDict({"wide": torch.nn.Linear(8, 1 << 16)}).cuda()
model.forward = lambda rows: model.wide(rows)
model(torch.empty(1 << 14, 8, device="cuda"))"""
    job = ("env", libraries, f"PYTHONHOME={prefix}", f"PYTHONPATH={site}", python, "-c", code)
    check_reports(home / "bin/whyoom", home, tmp_path / "job", job, "float32  linear in wide")
