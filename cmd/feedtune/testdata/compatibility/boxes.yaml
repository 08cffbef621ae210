path: boxes
train: images/train
val: images/val
names: [box]
