from train import train

train(0.001)
