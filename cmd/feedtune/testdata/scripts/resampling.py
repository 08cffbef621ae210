"""Its loop draws new data for each short epoch, from a file that it opens on first use."""

import hashlib
import io
import sys
import threading
import time

import torch
from torch.utils.data import DataLoader


class Bytes:
    file = None

    def __len__(self):
        return 96

    def __getitem__(self, index):
        self.file = self.file or io.FileIO(__file__)
        self.file.seek(self.starts[index])
        time.sleep(0.012)
        torch.save(0, io.BytesIO())  # which must not pass for a checkpoint
        return torch.tensor([self.file.read(1)[0] / 255])


def save_beside():
    while True:
        time.sleep(0.1)
        torch.save(0, io.BytesIO())


threading.Thread(target=save_beside, daemon=True).start()
torch.manual_seed(0)
data = Bytes()
loader = DataLoader(data, 8, shuffle=True, num_workers=1)
model = torch.nn.Sequential(torch.nn.Linear(1, 8), torch.nn.Dropout(), torch.nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for _ in range(int(sys.argv[1])):
    data.starts = torch.randperm(1000)[:96].tolist()
    for batch in loader:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
print(hashlib.sha256(repr([p.tolist() for p in model.parameters()]).encode()).hexdigest())
