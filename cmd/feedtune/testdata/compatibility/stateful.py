import torch
from model import Model, train
from slow import EPOCHS, Numbers
from torchdata.stateful_dataloader import StatefulDataLoader

model = Model()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
loader = StatefulDataLoader(Numbers(), 8, shuffle=True)
for _ in range(EPOCHS):
    for step, batch in enumerate(loader):
        train(model, optimizer, batch)
        if step % 20 == 0:
            torch.save({"loader": loader.state_dict(), "model": model.state_dict()}, "last.pt")
