"""skorch on an ImageFolder. By hand, the resized pictures are kept."""

import common
import torch
from skorch import NeuralNet
from torchvision import datasets, transforms

common.photos(384)
resize = transforms.Compose([transforms.Resize(96), transforms.CenterCrop(96)])
data = datasets.ImageFolder("data", transforms.Compose([resize, transforms.ToTensor()]))
if common.BY_HAND:
    data = common.in_parallel(data.__getitem__, range(len(data)))
    data = torch.utils.data.Subset(data, range(len(data)))
net = NeuralNet(
    common.small_network(torch),
    torch.nn.CrossEntropyLoss,
    max_epochs=common.EPOCHS,
    batch_size=16,
    iterator_train__shuffle=True,
)
common.print_weights(net.fit(data).module_.parameters())
