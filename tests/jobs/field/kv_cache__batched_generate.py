import torch
from transformers import AutoModelForCausalLM, LlamaConfig

config = LlamaConfig(
    hidden_size=1024,
    intermediate_size=2048,
    num_hidden_layers=8,
    num_attention_heads=16,
    vocab_size=8000,
    eos_token_id=None,
    pad_token_id=0,
)
with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(config, dtype=torch.float16).eval()
prompts = torch.randint(3, 8000, (768, 16)).cuda()
out = model.generate(
    prompts,
    attention_mask=torch.ones_like(prompts),
    max_new_tokens=200,
    do_sample=False,
    cache_implementation="static",
    disable_compile=True,
)
print(out.shape)
