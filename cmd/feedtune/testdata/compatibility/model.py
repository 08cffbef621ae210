import torch
from slow import saw


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.linear = torch.nn.Linear(4, 1)

    def forward(self, x, labels):
        saw(x[:, 0].int().tolist())
        return {"loss": (self.linear(torch.dropout(x.sin(), 0.5, True)) - labels).square().mean()}


def train(model, optimizer, batch):
    optimizer.zero_grad()
    model(**batch)["loss"].backward()
    optimizer.step()
