import torch
from model import Model, train
from monai.data import Dataset, ThreadDataLoader
from monai.transforms import Compose, RandShiftIntensityd
from slow import EPOCHS, LENGTH, load

model = Model()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
data = Dataset(range(LENGTH), Compose([load, RandShiftIntensityd("labels", 0.1, prob=1)]))
loader = ThreadDataLoader(data, batch_size=8, shuffle=True)
for _ in range(EPOCHS):
    for batch in loader:
        train(model, optimizer, batch)
torch.save(model.state_dict(), "last.pt")
