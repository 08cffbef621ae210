"""The pets example of fastai. By hand, the pictures are decoded once."""

import common
import torch
from fastai.vision import all as fastai

paths = common.photos(512, (800, 600))
fastai.set_seed(0, reproducible=True)
decoded = dict(zip(paths, common.in_parallel(fastai.PILImage.create, paths * common.BY_HAND)))
block = fastai.DataBlock(
    (fastai.ImageBlock, fastai.CategoryBlock),
    get_x=(lambda path: decoded[path]) if decoded else None,
    get_y=fastai.parent_label,
    splitter=fastai.RandomSplitter(seed=0),
    item_tfms=fastai.Resize(64),
)
learner = fastai.Learner(block.dataloaders(paths, bs=16), common.small_network(torch))
with learner.no_bar():
    learner.fit(common.EPOCHS)
common.print_weights(learner.model.parameters())
