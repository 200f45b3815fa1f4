"""Prepares PyTorch for the simulator, as soon as each part of it has been imported."""

import contextlib
import os
import sys
from typing import Any, Callable, List, Tuple

import whyoom_sim_values


def compute_values(cuda: Any) -> None:
    cuda._lazy_call(whyoom_sim_values.observe)


def expect_no_other_ranks(rendezvous: Any) -> None:
    store, real = rendezvous.TCPStore, int(os.environ["WHYOOM_SIM_REAL_RANKS"])

    def for_the_real_ones(*given: Any, **named: Any) -> Any:
        if len(given) > 2:
            return store(*given[:2], real, *given[3:], **named)
        return store(*given, **{**named, "world_size": real})

    rendezvous.TCPStore = for_the_real_ones


def compile_no_kernels(builder: Any) -> None:
    """FlashInfer would spend minutes on kernels that never run, and are then thrown away."""
    subprocess = sys.modules["subprocess"]
    try:
        options = subprocess.check_output([builder.get_cuda_path() + "/bin/nvcc", "--help"])
    except (OSError, RuntimeError):  # it says so itself, if it comes to need one
        return
    if b"--fdevice-syntax-only" in options:
        flags = os.environ.get("NVCC_APPEND_FLAGS", "")
        os.environ["NVCC_APPEND_FLAGS"] = flags + " --fdevice-syntax-only"


def sample_a_token(sampler: Any) -> None:
    """A kernel of vLLM's says which requests got a token. With none, no request would end."""
    real = sampler.Sampler.__call__

    def sample(self: Any, logits: Any, batch: Any, *given: Any, **named: Any) -> Any:
        output = real(self, logits, batch, *given, **named)
        seen = batch.num_computed_tokens_np + batch.num_scheduled_tokens
        output.num_sampled.copy_(sys.modules["torch"].from_numpy(seen >= batch.prefill_len_np))
        output.sampled_token_ids.fill_(logits.shape[-1] // 2)  # far from any stop token
        return output

    fields = {"prefill_len_np", "num_computed_tokens_np", "num_scheduled_tokens"}
    if fields <= sampler.InputBatch.__annotations__.keys():
        sampler.Sampler.__call__ = sample


class Waiting:
    """A finder that finds nothing, and so is told of every import."""

    def __init__(self, tasks: List[Tuple[str, str, Callable[[Any], None]]]) -> None:
        self.tasks = tasks

    def find_spec(self, *_: Any, **__: Any) -> None:
        for task in list(self.tasks):
            module, name, action = task
            if name in getattr(sys.modules.get(module), "__dict__", ()):
                self.tasks.remove(task)
                with contextlib.suppress(AttributeError):  # of a version that is laid out otherwise
                    action(sys.modules[module])
        if not self.tasks:  # a new list, as the import is going through the old one
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self]


def begin() -> None:
    waiting = Waiting([])
    if os.environ.get("WHYOOM_SIM_VALUES") != "0":
        waiting.tasks.append(("torch.cuda", "_lazy_init", compute_values))
        waiting.tasks.append(("vllm.v1.worker.gpu.sample.sampler", "Sampler", sample_a_token))
    if "WHYOOM_SIM_REAL_RANKS" in os.environ:
        waiting.tasks.append(("torch.distributed.rendezvous", "TCPStore", expect_no_other_ranks))
    if "WHYOOM_SIM_THROWAWAY" in os.environ:
        waiting.tasks.append(("flashinfer.jit.cpp_ext", "run_ninja", compile_no_kernels))
    sys.meta_path.insert(0, waiting)
    waiting.find_spec()
