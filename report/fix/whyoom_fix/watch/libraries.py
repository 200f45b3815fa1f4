"""The calls that take the settings which remedies change."""

from __future__ import annotations

import sys
from typing import Any

from .notes import Watcher, before, frames, length_of, note, plain, stack

TRAINER_SETTINGS = (
    "per_device_train_batch_size",
    "per_device_eval_batch_size",
    "gradient_accumulation_steps",
    "gradient_checkpointing",
    "eval_accumulation_steps",
    "dataloader_num_workers",
    "bf16",
    "fp16",
    "optim",
    "fsdp",
    "deepspeed",
    "vllm_gpu_memory_utilization",
    "vllm_enable_sleep_mode",
)


def call(name: str, callee: str, /, **values: Any) -> None:
    note(name, callee=callee, stack=stack(), values={key: plain(v) for key, v in values.items()})


def argparse(module: Any) -> None:
    real = module.ArgumentParser.parse_known_args

    def parse_known_args(parser: Any, args: Any = None, namespace: Any = None) -> Any:
        parsed, rest = real(parser, args, namespace)
        options = [
            {
                "name": action.dest,
                "flags": action.option_strings,
                "value": plain(getattr(parsed, action.dest, None)),
                "takes_value": action.nargs != 0,
            }
            for action in parser._actions
        ]
        if args is None or list(args) == sys.argv[1:]:
            note("options", options=options, arguments=sys.argv[1:], script=sys.argv[0])
        return parsed, rest

    module.ArgumentParser.parse_known_args = parse_known_args


def training_arguments(module: Any) -> None:
    @before(module.TrainingArguments, "__post_init__")
    def _(arguments: Any) -> None:
        is_parsed = any(one.f_code.co_name.startswith("parse_") for one in frames())
        values = {name: getattr(arguments, name, None) for name in TRAINER_SETTINGS}
        call("training-arguments", type(arguments).__name__, is_parsed=is_parsed, **values)


def trainer(module: Any) -> None:
    @before(module.Trainer, "train")
    def _(trainer: Any, *_: Any, **__: Any) -> None:
        call(
            "trainer",
            type(trainer).__name__,
            samples=length_of(trainer.train_dataset),
            counts_tokens=getattr(trainer, "model_accepts_loss_kwargs", False),
            can_checkpoint=getattr(trainer.model, "supports_gradient_checkpointing", False),
            **{name: getattr(trainer.args, name, None) for name in TRAINER_SETTINGS},
        )


def generation(module: Any) -> None:
    @before(module.GenerationMixin, "generate")
    def _(model: Any, *given: Any, **named: Any) -> None:
        config = named.get("generation_config") or model.generation_config
        first: Any = given[0] if given else named.get("input_ids", named.get("inputs"))
        batch = len(first)
        padding = named.get("pad_token_id", config.pad_token_id)
        note(
            "generate",
            callee="generate",
            stack=stack(),
            batch=batch,
            by_sequence=[k for k, v in named.items() if getattr(v, "shape", ())[:1] == (batch,)],
            samples=bool(named.get("do_sample", config.do_sample) or model.training),
            padding=plain(config.eos_token_id if padding is None else padding),
        )


def lightning(module: Any) -> None:
    @before(module.Trainer, "__init__")
    def _(trainer: Any, *_: Any, **named: Any) -> None:
        values = {"accumulate_grad_batches": 1, "precision": "32-true", "strategy": "auto", **named}
        call("lightning", type(trainer).__name__, **values)


def keras(module: Any) -> None:
    def describe(model: Any, method: str, given: tuple[Any, ...], named: dict[str, Any]) -> None:
        layers = list(model._flatten_layers())
        data = module.tree.flatten(given[0] if given else named.get("x"))[0]
        place = 1 if method == "predict" else 2
        batch = given[place] if len(given) > place else named.get("batch_size")
        is_array = hasattr(data, "shape")
        losses = [model.loss] if getattr(model, "loss", None) is not None else []
        kinds = [
            *map(type, layers),
            *(one if hasattr(one, "__name__") else type(one) for one in losses),
        ]
        names = " ".join(kind.__name__ for kind in kinds)
        optimizer = getattr(model, "optimizer", None)
        call(
            "keras-" + method,
            method,
            batch_size=batch or (32 if is_array else None),
            samples=len(data) if is_array and not named.get("validation_split") else None,
            counts_steps="steps_per_epoch" in named,
            normalises="BatchNorm" in names,
            draws=any(word in names for word in ("Dropout", "Random", "Noise"))
            or any(getattr(layer, "dropout", 0) for layer in layers),
            is_standard=all(one.__module__.startswith(("keras", "builtins")) for one in kinds),
            policy=model.dtype_policy.name,
            optimizer=type(optimizer).__name__,
            gradient_accumulation_steps=getattr(optimizer, "gradient_accumulation_steps", None),
        )

    def watch(method: str) -> None:
        @before(module.Model, method)
        def _(model: Any, *given: Any, **named: Any) -> None:
            describe(model, method, given, named)

    for method in ("fit", "evaluate", "predict"):
        watch(method)

    @before(module.Model, "compile")
    def _(*_: Any, **__: Any) -> None:
        call("keras-compile", "compile", version=int(module.__version__.split(".")[0]))


def tensorflow_data(module: Any) -> None:
    @before(module.DatasetV2, "batch")
    def _(dataset: Any, batch_size: Any, *_: Any, **__: Any) -> None:
        call("dataset-batch", "batch", batch_size=batch_size, samples=length_of(dataset))


def engine(module: Any) -> None:
    @before(getattr(module, "LLM", None) or module.Engine, "__init__")
    def _(engine: Any, *_: Any, **named: Any) -> None:
        call("engine", type(engine).__name__, **named)


WATCHERS: dict[str, Watcher] = {
    "argparse": argparse,
    "transformers.training_args": training_arguments,
    "transformers.trainer": trainer,
    "transformers.generation.utils": generation,
    "lightning.pytorch.trainer.trainer": lightning,
    "pytorch_lightning.trainer.trainer": lightning,
    "vllm.entrypoints.llm": engine,
    "sglang.srt.entrypoints.engine": engine,
    "keras": keras,
    "tensorflow.python.data.ops.dataset_ops": tensorflow_data,
}
