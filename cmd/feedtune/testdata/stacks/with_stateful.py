"""torchdata's StatefulDataLoader with workers. By hand, the resized pictures are kept."""

import common
import torch
from torchdata.stateful_dataloader import StatefulDataLoader
from torchvision import datasets, transforms

common.photos(512)
data = datasets.ImageFolder(
    "data", transforms.Compose([transforms.Resize((96, 96)), transforms.ToTensor()])
)
if common.BY_HAND:
    data = common.in_parallel(data.__getitem__, range(len(data)))
model = common.small_network(torch)
loader = StatefulDataLoader(data, 16, shuffle=True, num_workers=2)
common.print_weights(common.trained(model, loader, after_epoch=loader.state_dict))
