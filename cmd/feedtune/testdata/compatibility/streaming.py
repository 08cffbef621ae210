import datasets
from model import Model
from slow import EPOCHS, LENGTH, load
from transformers import Trainer, TrainingArguments


def rows(shards):
    for shard in shards:
        yield from map(load, range(shard, LENGTH, 8))


data = datasets.IterableDataset.from_generator(rows, gen_kwargs={"shards": list(range(8))})
arguments = TrainingArguments("out", max_steps=EPOCHS * LENGTH // 8, use_cpu=True, report_to=[])
Trainer(Model(), arguments, train_dataset=data.with_format("torch")).train()
