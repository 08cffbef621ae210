"""Has Ultralytics' pictures load slowly, and logs those that it trains on. It makes them too."""

import os
import sys


def prepare():
    import time

    import slow
    from PIL import Image
    from ultralytics.data import base
    from ultralytics.models.yolo.detect import DetectionTrainer

    for part, count in (("train", slow.LENGTH // 8), ("val", 16)):
        for kind in ("images", "labels"):
            os.makedirs(f"boxes/{kind}/{part}", exist_ok=True)
        for number in range(count):
            Image.new("RGB", (32, 32), number).save(f"boxes/images/{part}/{number}.jpg")
            with open(f"boxes/labels/{part}/{number}.txt", "w") as label:
                label.write("0 0.5 0.5 0.5 0.5\n")
    item, preprocess = base.BaseDataset.__getitem__, DetectionTrainer.preprocess_batch

    def log(trainer, batch):
        slow.saw(map(os.path.basename, batch["im_file"]))
        return preprocess(trainer, batch)

    base.BaseDataset.__getitem__ = lambda *args: time.sleep(0.1) or item(*args)
    DetectionTrainer.preprocess_batch = log


if os.path.basename(sys.orig_argv[1] if sys.orig_argv[1:] else "") == "yolo":
    sys.path.append(os.getcwd())
    # Ultralytics would start each tracker that is installed, and those look for the network.
    sys.modules.update(dict.fromkeys(["comet_ml", "mlflow", "wandb", "clearml", "neptune"]))
    prepare()
