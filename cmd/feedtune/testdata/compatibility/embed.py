import torch
from slow import EPOCHS, LENGTH, Numbers, saw
from torch.utils.data import DataLoader
from transformers import BertConfig, BertModel

config = BertConfig(vocab_size=LENGTH, hidden_size=12, num_hidden_layers=1, intermediate_size=8)
model = BertModel(config).eval()
with torch.inference_mode():
    for batch in DataLoader(Numbers(LENGTH * EPOCHS), 8):
        saw(batch["x"][:, 0].int().tolist())
        vectors = model(batch["x"].long() % LENGTH).pooler_output
torch.save(vectors, "vectors.pt")
