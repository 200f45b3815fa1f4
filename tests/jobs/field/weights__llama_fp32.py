import torch
from transformers import AutoModelForCausalLM, LlamaConfig

config = LlamaConfig(
    hidden_size=2048,
    intermediate_size=5632,
    num_hidden_layers=16,
    num_attention_heads=32,
    num_key_value_heads=4,
    vocab_size=32000,
)
with torch.device("meta"):
    model = AutoModelForCausalLM.from_config(config)
model.to_empty(device="cuda").eval()
with torch.no_grad():
    print(model(torch.randint(0, 32000, (1, 16)).cuda()).logits.shape)
