"""lhotse with features computed on the fly. By hand, they are computed once."""

import os
import sys

import common
import lhotse
import numpy as np
import soundfile
import torch
from lhotse import dataset

if common.MAKES:
    os.mkdir("data")
    cuts = []
    for n in range(768 // common.SHRINK):
        soundfile.write(f"data/{n}.flac", np.sin(common.smooth(n, 128_000 + 100 * n)) / 2, 16_000)
        cut = lhotse.Recording.from_file(f"data/{n}.flac").to_cut()
        cut.supervisions = [lhotse.SupervisionSegment(cut.id, cut.id, 0, cut.duration, text="a")]
        cuts.append(cut)
    lhotse.CutSet(cuts).to_file("data/cuts.jsonl.gz")
    sys.exit()

torch.manual_seed(0)
cuts = lhotse.load_manifest("data/cuts.jsonl.gz")
inputs = dataset.OnTheFlyFeatures(lhotse.Fbank(), use_batch_extract=False)
if common.BY_HAND:
    cuts = cuts.compute_and_store_features(
        lhotse.Fbank(), "out", storage_type=lhotse.NumpyFilesWriter
    )
    inputs = dataset.PrecomputedFeatures()
sampler = dataset.SimpleCutSampler(cuts, max_duration=160, shuffle=True)
data = dataset.K2SpeechRecognitionDataset(input_strategy=inputs)
loader = torch.utils.data.DataLoader(data, sampler=sampler, batch_size=None)
model = torch.nn.Linear(80, 4)
optimizer = torch.optim.Adam(model.parameters())
for epoch in range(common.EPOCHS):
    sampler.set_epoch(epoch)
    for batch in loader:
        optimizer.zero_grad()
        model(batch["inputs"]).square().mean().backward()
        optimizer.step()
common.print_weights(model.parameters())
