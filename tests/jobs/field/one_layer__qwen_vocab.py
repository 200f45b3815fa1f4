import torch
from transformers import Qwen2Config, Qwen2ForCausalLM

config = Qwen2Config(
    vocab_size=151936,
    hidden_size=128,
    intermediate_size=512,
    num_hidden_layers=4,
    num_attention_heads=4,
    num_key_value_heads=2,
    tie_word_embeddings=True,
)
with torch.device("cuda"):
    model = Qwen2ForCausalLM(config)
opt = torch.optim.AdamW(model.parameters(), 3e-4)
for step in range(3):
    ids = torch.randint(0, 151936, (4, 256)).cuda()
    model(input_ids=ids, labels=ids).loss.backward()
    opt.step()
    opt.zero_grad()
    print("step", step)
