"""page.py WHYOOM PYTHON: the size of a page with 100,000 tensors, and how soon Chromium shows it.

PYTHON has PyTorch. No two of the tensors have one shape, so each is a row.
"""

from __future__ import annotations

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from selenium import webdriver

JOBS = Path(__file__).resolve().parent.parent / "tests/jobs/viewing.py"
FLAGS = ["--headless", "--no-sandbox", "--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND"]
# The second frame begins when the first has been drawn.
DRAWN = "requestAnimationFrame(() => requestAnimationFrame(() => arguments[0](performance.now())))"


def seconds_to_show(page: Path) -> list[float]:
    options = webdriver.ChromeOptions()
    for flag in FLAGS:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        driver.implicitly_wait(60)
        times = []
        for _ in range(5):
            driver.get(page.as_uri())
            driver.find_element("css selector", "body[data-ready-at]")
            times.append(driver.execute_async_script(DRAWN) / 1000)
        return times


def main(whyoom: str, python: str, folder: Path) -> None:
    job = [whyoom, "run", "--simulate", "1GiB", "--", python, str(JOBS), "many"]
    subprocess.run(job, cwd=folder, stderr=subprocess.DEVNULL, check=True)
    page = folder / "oom.html"
    start = time.perf_counter()
    subprocess.run([whyoom, "report", folder / "many", "-o", page], check=True)
    seconds = time.perf_counter() - start
    print(f"Simulated: {page.stat().st_size / 1e6:.1f} MB, made in {seconds:.1f} s")
    times = seconds_to_show(page)
    print(f"drawn after {statistics.median(times):.2f} s, and at worst {max(times):.2f} s")


with tempfile.TemporaryDirectory() as scratch:
    main(sys.argv[1], sys.argv[2], Path(scratch))
