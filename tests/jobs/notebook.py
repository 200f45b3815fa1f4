"""Plays a notebook's user, and prints what each cell showed. Argument: the kernel's Python."""

import json
import sys
import time

from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpec

TRAINING = """
import torch
model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(8, 1 << 16)).cuda()
model(torch.empty(1 << 14, 8, device="cuda"))
"""


def read_until(is_last):
    shown = ""
    while True:
        message = client.get_iopub_msg(timeout=120)
        shown += message["content"].get("text", "") + message["content"].get("evalue", "")
        if is_last(message, shown):
            return shown


def output_of(request):
    return read_until(
        lambda message, _: (
            message["parent_header"].get("msg_id") == request
            and message["content"].get("execution_state") == "idle"
        )
    )


def cell(code):
    return output_of(client.execute(code))


manager = KernelManager(transport="ipc", ip="kernel")
manager._kernel_spec = KernelSpec(
    argv=[sys.argv[1], "-m", "ipykernel_launcher", "-f", "{connection_file}"]
)
manager.start_kernel()
client = manager.client()
try:
    client.start_channels()
    client.wait_for_ready(timeout=120)
    seen = {"pids": [cell("import os; print(os.getpid()); weights = 'precious'")]}
    seen["with variables"] = cell("%load_ext whyoom")
    time.sleep(2)
    seen["kept"] = cell("print(weights)")
    cell("%reset -f")

    client.execute("import time; time.sleep(1)")  # until both are in the queue
    first, queued = client.execute("%load_ext whyoom"), client.execute("print('too early')")
    seen["restart"], seen["queued"] = output_of(first), output_of(queued)
    time.sleep(2)
    client.wait_for_ready(timeout=120)
    seen["again"] = cell("%load_ext whyoom")
    seen["pids"].append(cell("import os; print(os.getpid())"))
    seen["training"] = cell(TRAINING)
    if "Full report" not in seen["training"]:
        seen["training"] += read_until(lambda _, shown: "Full report" in shown)
    seen["after"] = cell("print(len(model))")
    print(json.dumps(seen))
finally:
    client.stop_channels()
    manager.shutdown_kernel()
