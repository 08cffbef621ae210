"""sentence-transformers on long documents. By hand, each text is tokenized once."""

import functools
import sys

import common
import datasets
import numpy as np
import sentence_transformers as st
import torch
import transformers
from sentence_transformers.sentence_transformer import losses, modules

transformers.set_seed(0)
if common.MAKES:
    chance = np.random.default_rng(0)
    words = ["".join(chance.choice(list("abcdefgh"), 6)) for _ in range(2000)]
    texts = {
        name: [" ".join(chance.choice(words, length)) for _ in range(768 // common.SHRINK)]
        for name, length in {"query": 12, "document": 3000}.items()
    }
    datasets.Dataset.from_dict(texts).save_to_disk("data/pairs")
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(words))]
    vocabulary = {token: place for place, token in enumerate(tokens)}
    transformers.BertTokenizer(vocabulary, model_max_length=64).save_pretrained("data/model")
    config = transformers.BertConfig(
        vocab_size=len(tokens),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=1,
        intermediate_size=32,
    )
    transformers.BertModel(config).save_pretrained("data/model")
    sys.exit()

model = st.SentenceTransformer(modules=[modules.Transformer("data/model"), modules.Pooling(16)])
arguments = st.SentenceTransformerTrainingArguments(
    "out",
    num_train_epochs=common.EPOCHS,
    per_device_train_batch_size=16,
    use_cpu=True,
    report_to="none",
    save_strategy="no",
    disable_tqdm=True,
)
pairs = datasets.load_from_disk("data/pairs")
trainer = st.SentenceTransformerTrainer(
    model, arguments, pairs, loss=losses.MultipleNegativesRankingLoss(model)
)
if common.BY_HAND:  # the texts of a column have one length, so none is padded
    tokenize = trainer.data_collator.preprocess_fn

    @functools.cache
    def tokenized(column):
        return tokenize(pairs[column][:]), {text: row for row, text in enumerate(pairs[column])}

    def look_up(texts, **_):
        features, rows = tokenized("query" if len(texts[0]) < 100 else "document")
        wanted = [rows[text] for text in texts]
        return {k: v[wanted] if torch.is_tensor(v) else v for k, v in features.items()}

    trainer.data_collator.preprocess_fn = look_up
trainer.train()
common.print_weights(model.parameters())
