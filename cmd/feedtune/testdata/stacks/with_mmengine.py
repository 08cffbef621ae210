"""mmengine's Runner with OpenCV, on slow files. By hand, the resized pictures are kept."""

import common
import cv2
import torch
from mmengine.dataset import BaseDataset
from mmengine.model import BaseModel
from mmengine.runner import Runner


def load(sample):
    return {**sample, "img": cv2.resize(cv2.imread(sample["img_path"]), (96, 96))}


def pack(sample):
    return {"inputs": torch.from_numpy(sample["img"]).permute(2, 0, 1), "labels": sample["label"]}


class Photos(BaseDataset):
    def load_data_list(self):
        samples = [{"img_path": str(p), "label": int(p.parent.name)} for p in common.photos(256)]
        return common.in_parallel(load, samples, 16) if common.BY_HAND else samples


class Model(BaseModel):
    def __init__(self):
        super().__init__()
        self.network = common.small_network(torch)

    def forward(self, inputs, labels, mode):
        return {"loss": torch.nn.functional.cross_entropy(self.network(inputs / 255), labels)}


runner = Runner(
    Model(),
    work_dir="out",
    train_dataloader={
        "dataset": Photos(pipeline=[pack] if common.BY_HAND else [load, pack]),
        "batch_size": 16,
        "sampler": {"type": "DefaultSampler", "shuffle": True},
        "collate_fn": {"type": "default_collate"},
    },
    train_cfg={"by_epoch": True, "max_epochs": common.EPOCHS},
    optim_wrapper={"optimizer": {"type": "SGD", "lr": 0.01}},
    randomness={"seed": 0},
    log_level="WARNING",
)
common.print_weights(runner.train().parameters())
