import numpy as np
import torch
from transformers import BertConfig, BertModel

with torch.device("cuda"):
    encoder = BertModel(BertConfig(hidden_size=384, num_hidden_layers=12, intermediate_size=1536))
encoder.eval()


def embed(ids):
    return encoder(input_ids=ids.cuda()).last_hidden_state.mean(1).detach().cpu().numpy()


corpus = torch.randint(30000, (512, 256))
index = np.concatenate([embed(chunk) for chunk in corpus.split(64)])
print(index.shape)
