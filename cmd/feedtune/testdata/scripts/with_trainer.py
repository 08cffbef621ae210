import sys

from common import Model, Slow, added_workers
from transformers import Trainer, TrainingArguments

arguments = TrainingArguments(
    "out",
    max_steps=int(sys.argv[1]),
    save_steps=50,
    save_total_limit=1,
    eval_strategy="steps",
    eval_steps=70,
    report_to=["tensorboard"],
    use_cpu=True,
)
trainer = Trainer(Model(), arguments, train_dataset=Slow(), eval_dataset=Slow(16))
trainer.train()
print(added_workers(), "workers")
