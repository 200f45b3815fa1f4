import os

import torch
from datasets import Dataset
from peft import LoraConfig
from toy_text import load_tokenizer, sentence
from transformers import Qwen2Config, Qwen2ForCausalLM, set_seed
from trl import SFTConfig, SFTTrainer

TINY = os.environ.get("TINY") == "1"
DEVICE, HIDDEN, LAYERS, LENGTH = ("cpu", 32, 2, 15) if TINY else ("cuda", 1024, 16, 1000)
BATCH_SIZE = 16
LORA_RANK = 16

set_seed(3407)
tokenizer = load_tokenizer()
dataset = Dataset.from_dict({"text": [sentence(LENGTH) for _ in range(48)]})
with torch.device(DEVICE):
    model = Qwen2ForCausalLM(
        Qwen2Config(
            vocab_size=4096,
            hidden_size=HIDDEN,
            intermediate_size=4 * HIDDEN,
            num_hidden_layers=LAYERS,
            num_attention_heads=8,
            num_key_value_heads=8,
        )
    )

trainer = SFTTrainer(
    model=model,
    processing_class=tokenizer,
    train_dataset=dataset,
    peft_config=LoraConfig(
        r=LORA_RANK, lora_alpha=32, target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM"
    ),
    args=SFTConfig(
        output_dir="sft-out",
        per_device_train_batch_size=BATCH_SIZE,
        gradient_checkpointing=False,  # 30% faster on the A100
        max_length=1024,
        num_train_epochs=1,
        learning_rate=2e-3,
        bf16=not TINY,
        use_cpu=TINY,
        save_strategy="no",
        report_to="none",
    ),
)
trainer.train()

trainer.model.eval()
ids = tokenizer(list(dataset["text"][:2]), return_tensors="pt").input_ids.to(DEVICE)
with torch.no_grad():
    print(f"final loss {trainer.model(input_ids=ids, labels=ids).loss.item():.8g}")
