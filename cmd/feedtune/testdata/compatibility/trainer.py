from model import Model
from slow import EPOCHS, Numbers
from transformers import HfArgumentParser, Trainer, TrainingArguments

(arguments,) = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()
arguments.num_train_epochs = EPOCHS
Trainer(Model(), arguments, train_dataset=Numbers()).train()
