"""TRL's GRPO with vLLM on the trainer's card. Its first step asks for too much.

usage: grpo.py SLEEPS
"""

import sys

import torch
from datasets import Dataset
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, TrainerCallback
from trl import GRPOConfig, GRPOTrainer
from vllm import LLM

real = LLM.__init__
LLM.__init__ = lambda self, **given: real(
    self, **{**given, "load_format": "dummy", "enforce_eager": True}
)


class Greedy(TrainerCallback):
    def on_pre_optimizer_step(self, *_, **__):
        torch.empty(15 << 30, dtype=torch.uint8, device="cuda")


with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained("model"))
settings = GRPOConfig(
    "out",
    use_vllm=True,
    vllm_mode="colocate",
    vllm_gpu_memory_utilization=0.3,
    vllm_max_model_length=1024,
    vllm_enable_sleep_mode=sys.argv[1] == "1",
    per_device_train_batch_size=2,
    num_generations=2,
    max_completion_length=4,
    max_steps=1,
    report_to=[],
)
GRPOTrainer(
    model,
    reward_funcs=lambda completions, **_: [float(i) for i, _ in enumerate(completions)],
    args=settings,
    train_dataset=Dataset.from_dict({"prompt": ["t5"] * 4}),
    processing_class=AutoTokenizer.from_pretrained("model"),
    callbacks=[Greedy()],
).train()
