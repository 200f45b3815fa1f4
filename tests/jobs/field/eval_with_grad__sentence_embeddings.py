import torch
from transformers import DistilBertConfig, DistilBertModel

with torch.device("cuda"):
    model = DistilBertModel(DistilBertConfig())
model.eval()
corpus = torch.randint(1000, 30000, (400, 128))
vectors = []
for i, ids in enumerate(corpus.split(8)):
    hidden = model(input_ids=ids.cuda()).last_hidden_state
    vectors.append(hidden.mean(1).cpu())
    print("step", i)
torch.save(torch.cat(vectors), "index.pt")
