"""Makes tensors twice from stacks that look alike, and prints what Python says of each."""

import json
import os
import traceback

import torch

held, expected = [], {}


def stack():
    return [[f.name, f.filename, f.lineno] for f in reversed(traceback.extract_stack()[:-1])]


def allocate(operator=torch.neg, layer=None):
    source = torch.empty(1000 + len(held), 3)[:, :2].cuda()[:, :1]
    frames, made = stack(), operator(source)
    held.append(made)
    expected[len(made)] = {"stack": frames, "op": operator.__name__, "layer": layer}


def recurse(depth):
    return recurse(depth - 1) if depth else allocate()


class Leaf(torch.nn.Module):
    def forward(self, name):
        allocate(layer=name)


for _ in range(2):
    for operator in (torch.exp, torch.log, torch.sin, torch.cos):
        allocate(operator)
    for depth in (*range(4), *range(58, 68)):  # around the deepest that is remembered
        recurse(depth)
    # Like notebook cells: each one's code is freed, and the next one's takes its address.
    for cell in range(12):
        exec(compile("\n" * (cell % 3) + "allocate()", f"<cell {cell // 2}>", "exec"))


class Tree(torch.nn.ModuleDict):
    def forward(self):
        for name, leaf in self.items():
            leaf(name)


tree = Tree({"left": Leaf(), "right": Leaf()})
for _ in range(2):
    tree()
print(json.dumps(expected), flush=True)
os._exit(0)
