data:
  val: {num_workers: 0}
  train: {batch_size: 8, num_workers: 0}
hydra:
  run: {dir: out}
