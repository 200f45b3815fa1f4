"""PyTorch's own figures, which the tests take as the truth."""

import atexit
import json
import os
import re
import sys

import torch

facts = {}


def note_counters_at_each_oom():
    def note(device, *_):
        facts["allocated"] = torch.cuda.memory_allocated(device)
        facts["reserved"] = torch.cuda.memory_reserved(device)

    torch.cuda.init()
    atexit.register(lambda: print(json.dumps(facts)))
    # That of 2.1 fails on any device but the first, and the asynchronous backend has none.
    is_broken = torch.__version__.startswith("2.1.") and torch.cuda.device_count() > 1
    is_broken |= "cudaMallocAsync" in os.environ.get("PYTORCH_CUDA_ALLOC_CONF", "")
    if hasattr(torch._C, "_cuda_attach_out_of_memory_observer") and not is_broken:
        torch._C._cuda_attach_out_of_memory_observer(note)
        return

    def parse_error(kind, error, traceback):
        """Before 2.0 there is no observer, but the traceback keeps the job's tensors alive."""
        device = re.search(r"GPU (\d+)", str(error))
        if device:
            note(int(device[1]))
        sys.__excepthook__(kind, error, traceback)

    sys.excepthook = parse_error


def block_sizes():
    """The allocator's size for each live address."""
    sizes = {}
    for segment in torch.cuda.memory_snapshot():
        address = segment["address"]
        for block in segment["blocks"]:
            sizes[address] = block["size"]
            address += block["size"]
    return sizes


def bytes_by_layer(model, tensors_of=lambda parameter: [parameter]):
    sizes, sums = block_sizes(), {}
    for name, parameter in model.named_parameters():
        layer = name.rpartition(".")[0]
        for tensor in tensors_of(parameter):
            if tensor is not None and tensor.is_cuda:
                sums[layer] = sums.get(layer, 0) + sizes[tensor.data_ptr()]
    return sums


def overflow():
    torch.empty(1 << 40, device="cuda")
