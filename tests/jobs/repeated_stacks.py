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


def recurse(depth, action=allocate):
    return recurse(depth - 1, action) if depth else action()


def as_cells(source):
    """Like notebook cells: each one's code is freed, and the next one's takes its address."""
    for cell in range(12):
        exec(compile("\n" * (cell % 3) + source, f"<cell {cell // 2}>", "exec"))


class Leaf(torch.nn.Module):
    def forward(self, name):
        allocate(layer=name)


for _ in range(2):
    for operator in (torch.exp, torch.log, torch.sin, torch.cos):
        allocate(operator)
    for depth in (*range(4), *range(58, 68)):  # around the deepest that is remembered
        recurse(depth)
    as_cells("allocate()")


class Tree(torch.nn.ModuleDict):
    def forward(self):
        for name, leaf in self.items():
            leaf(name)


class Twice(torch.nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, name):
        self.inner(name)
        self.inner(name)


tree = Tree({"left": Leaf(), "right": Leaf()})
twice = Twice(Twice(Leaf()))
hooked = Twice(Leaf())
hooked.inner.register_forward_pre_hook(lambda _, arguments: allocate(layer="inner"))
hooked.inner.register_forward_hook(lambda _, arguments, result: allocate(layer="inner"))
tower = Leaf()
for _ in range(30):
    tower = torch.nn.Sequential(tower)

# The frames inside the innermost module are alike, and lie at the same addresses.
for _ in range(2):
    tree()
    tree()
    twice("inner.inner")
    hooked("inner")
    hooked("inner")
    as_cells("tree()")
    for depth in (0, 1, 70, 71):
        recurse(depth, tree)
    tower(".".join("0" * 30))
    tower(".".join("0" * 30))
print(json.dumps(expected), flush=True)
os._exit(0)
