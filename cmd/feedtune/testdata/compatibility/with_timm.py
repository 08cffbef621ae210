import torch
from model import Model, train
from PIL import Image
from slow import EPOCHS, Numbers, load
from timm.data import create_loader


class Pictures(Numbers):
    def __getitem__(self, index):
        load(index)
        return self.transform(Image.new("RGB", (16, 16), index % 256)), index


model = Model()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
loader = create_loader(
    Pictures(),
    (3, 8, 8),
    8,
    is_training=True,
    num_workers=1,
    use_multi_epochs_loader=True,
    device=torch.device("cpu"),
)
for _ in range(EPOCHS):
    for _, indices in loader:
        train(model, optimizer, {"x": indices[:, None].repeat(1, 4).float(), "labels": 1})
torch.save(model.state_dict(), "last.pt")
