import torch
from slow import EPOCHS, LENGTH, Numbers, saw
from torch.utils.data import DataLoader
from transformers import BertConfig, BertModel

model = BertModel(BertConfig(LENGTH, 8, 1, 1, 8)).eval()
with torch.inference_mode():
    for batch in DataLoader(Numbers(LENGTH * EPOCHS), 8):
        saw(batch["x"][:, 0].int().tolist())
        vectors = model(batch["x"].long() % LENGTH).pooler_output
torch.save(vectors, "vectors.pt")
