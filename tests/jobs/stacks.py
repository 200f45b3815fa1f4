"""Allocates through ctypes from all kinds of frames, and prints the stack that Python sees."""

import asyncio
import ctypes
import json
import threading
import traceback

runtime = ctypes.CDLL("libcudart.so.12")  # releases the GIL for each call
block = ctypes.c_void_p()
expected = {}


def stack():
    return [[f.name, f.filename, f.lineno] for f in reversed(traceback.extract_stack()[:-1])]


def allocate():
    size = 4096 * (len(expected) + 1)
    expected[size], _ = stack(), runtime.cudaMalloc(ctypes.byref(block), ctypes.c_size_t(size))


class Größe:
    def __init__(self, wanted):
        if wanted:
            allocate()

    @property
    def 层(self):
        return allocate()


def generator():
    yield allocate()


async def coroutine():
    await asyncio.sleep(0)
    allocate()


def recurse(depth):
    return recurse(depth - 1) if depth else allocate()


def warm():
    # Enough calls for the interpreter to specialise them.
    for round in range(3000):
        Größe(round == 2999)


allocate()
warm()
_ = Größe(False).层
list(generator())
[allocate() for _ in range(1)]
sorted([1], key=lambda _: allocate())
asyncio.run(coroutine())
recurse(100)
worker = threading.Thread(target=allocate)
worker.start()
worker.join()
# Like notebook cells: each one's code is freed, and the next one's takes its address.
for cell in range(20):
    exec(compile("\n" * (cell % 3) + "allocate()", f"<céll 😀 {cell // 2}>", "exec"))
print(json.dumps(expected))
