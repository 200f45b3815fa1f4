"""What the tests of the page, the exports and the terminal share: recordings and a browser."""

import contextlib
import fcntl
import json
import os
import shutil
import site

from harness import CACHE, TENSORFLOWS, TESTS, TORCHES, python_of, read_report, run, whyoom

# Selenium and Perfetto's schema. This environment and pytest's have the same Python.
site.addsitedir(next(CACHE.glob("viewers/lib/*/site-packages")))

JOBS = TESTS / "jobs/viewing.py"
NAMES = ["fits", "leak", "transformer", "fragmented", "expandable", "retried", "odd_names"]
NAMES += ["many", "ranks"]
MARKUP = "<img src=x onerror=alert(1)></script><!--"
FORMULA = '=HYPERLINK("x","a,b")'
ESCAPES = "\x1b[2J\x1b]0;title\x07red\nnext"
SPELLED_ESCAPES = r"\x1b[2J\x1b]0;title\x07red\x0anext"


class Recordings:
    """Each job runs once, however many workers ask for it."""

    def __init__(self, factory):
        base = factory.getbasetemp()
        self.folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "viewing"
        self.folder.mkdir(exist_ok=True)

    def __getitem__(self, name):
        with open(self.folder / ".lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if name == "tensorflow" and not (self.folder / name).exists():
                script = TESTS / "jobs/tensorflow_scenarios.py"
                command = [python_of(TENSORFLOWS[0]), script, "clean", "graph"]
                assert run(self.folder / name, command, size="4GiB", keep=True).code == 0
            elif not (self.folder / name).exists():
                job = run(self.folder, [python_of(TORCHES[0]), JOBS, *NAMES], keep=True)
                assert job.code == 0, job.err
        return self.folder / name

    def moment(self, name):
        """The first process's last OOM, or else its peak."""
        process = read_report(self[name])["processes"][0]
        return process["ooms"][-1] if process["ooms"] else process["peaks"][0]

    def facts(self, name):
        return json.loads((self[name] / "facts.json").read_text())


def export(recording, path, *options):
    result = whyoom("report", recording, "-o", path, *options)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    return path


def sums_by(groups, key):
    sums = {}
    for group in groups:
        sums[key(group)] = sums.get(key(group), 0) + int(group["bytes"])
    return sums


@contextlib.contextmanager
def chromium():
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in (
        "--headless",
        "--no-sandbox",  # which root cannot have
        "--disable-gpu",
        "--disable-dev-shm-usage",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--window-size=1280,1000",
    ):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    # With its path given, Selenium downloads no driver.
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        driver.implicitly_wait(20)
        yield driver
