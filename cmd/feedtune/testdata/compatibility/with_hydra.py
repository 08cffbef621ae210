import hydra
import torch
from model import Model, train
from slow import EPOCHS, Numbers
from torch.utils.data import DataLoader


@hydra.main(".", "hydra_job", version_base=None)
def main(config):
    model = Model()
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    loader = DataLoader(Numbers(), shuffle=True, **config.data.train)
    for _ in range(EPOCHS):
        for batch in loader:
            train(model, optimizer, batch)


main()
