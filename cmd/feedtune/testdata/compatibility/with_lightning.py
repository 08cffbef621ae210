import lightning
import torch
from lightning.pytorch.cli import LightningCLI
from model import Model
from slow import EPOCHS, Numbers
from torch.utils.data import DataLoader


class Data(lightning.LightningDataModule):
    def __init__(self, num_workers: int = 0):
        super().__init__()
        self.workers = num_workers

    def train_dataloader(self):
        return DataLoader(Numbers(), 8, shuffle=True, num_workers=self.workers)

    def val_dataloader(self):
        return DataLoader(Numbers(128), 8, num_workers=self.workers)


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = Model()

    def training_step(self, batch):
        return self.model(**batch)

    def validation_step(self, batch):
        self.model(**batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


if __name__ == "__main__":
    LightningCLI(
        Module,
        Data,
        seed_everything_default=0,
        trainer_defaults={"max_epochs": EPOCHS, "accelerator": "cpu"},
    )
