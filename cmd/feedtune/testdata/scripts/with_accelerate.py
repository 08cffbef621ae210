import torch
from accelerate import Accelerator
from common import Model, Slow, step
from torch.utils.data import DataLoader

accelerator = Accelerator(cpu=True)
model = Model()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
validation = DataLoader(Slow(16), batch_size=8)
training = DataLoader(Slow(1600), batch_size=8, shuffle=True)
model, optimizer, training, validation = accelerator.prepare(model, optimizer, training, validation)
while True:
    for batch in training:
        step(model, optimizer, batch)
    for batch in validation:
        accelerator.gather(batch["labels"])
    accelerator.save_state("out")
