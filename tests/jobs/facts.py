"""PyTorch's own figures, which the tests take as the truth."""

import atexit
import json

import torch

facts = {}
atexit.register(lambda: print(json.dumps(facts)))


def note_counters_at_each_oom():
    def note(device, *_):
        facts["allocated"] = torch.cuda.memory_allocated(device)
        facts["reserved"] = torch.cuda.memory_reserved(device)

    torch.cuda.init()
    torch._C._cuda_attach_out_of_memory_observer(note)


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
