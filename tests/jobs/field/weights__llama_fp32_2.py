import torch
from transformers import LlamaConfig, LlamaForCausalLM

config = LlamaConfig(
    hidden_size=1536,
    intermediate_size=4096,
    num_hidden_layers=24,
    num_attention_heads=12,
    vocab_size=32000,
)
with torch.device("cuda"):
    model = LlamaForCausalLM(config).eval()
print("built")
with torch.no_grad():
    print(model(torch.randint(32000, (1, 32)).cuda()).logits.shape)
