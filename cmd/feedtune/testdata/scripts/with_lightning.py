import lightning
import torch
from common import Model, Slow
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = Model()

    def training_step(self, batch):
        return self.model(**batch)["loss"]

    def validation_step(self, batch):
        self.model(**batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


saver = ModelCheckpoint("out", save_last=True, enable_version_counter=False)
validation = DataLoader(Slow(16), batch_size=8)
training = DataLoader(Slow(800), batch_size=8, shuffle=True)
lightning.Trainer(max_epochs=10_000, callbacks=[saver]).fit(Module(), training, validation)
