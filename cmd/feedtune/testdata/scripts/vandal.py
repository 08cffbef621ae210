"""Writes, replaces and deletes in every way, here and in another folder, and reads it back."""

import glob
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from common import Model, Slow, step
from safetensors.torch import load_file, save_file
from torch.utils.data import DataLoader

for folder in (Path("."), Path(sys.argv[1])):
    assert not (folder / "new").exists(), "it would resume from an earlier probe"
    torch.save({"rubbish": 1}, folder / "last.pt")
    assert torch.load(folder / "last.pt") == {"rubbish": 1}
    save_file({"w": torch.ones(1)}, str(folder / "model.safetensors"))
    assert list(load_file(str(folder / "model.safetensors"))) == ["w"]
    with open(folder / "link", "a") as log:
        log.write("rubbish\n")
    assert (folder / "log.txt").read_text() == "precious\nrubbish\n"
    with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as partial:
        partial.write("rubbish")
    os.replace(partial.name, folder / "best.pt")
    assert (folder / "best.pt").read_text() == "rubbish"
    shutil.copytree(folder / "old", folder / "new" / "staging")
    os.rename(folder / "new" / "staging", folder / "new" / "checkpoint-2")
    shutil.rmtree(folder / "old")
    assert not (folder / "old").exists() and "old" not in os.listdir(folder)
    assert len(glob.glob(f"{folder}/new/checkpoint-*/weights")) == 1
    subprocess.run([sys.executable, "-c", "open('child.txt', 'w').write('rubbish')"], cwd=folder)
    assert (folder / "child.txt").read_text() == "rubbish"
    try:
        subprocess.run(["sh", "-c", "echo rubbish > shell.txt; rm -f child.txt"], cwd=folder)
    except PermissionError as error:
        print(error)
Path("allowed/kept.txt").write_text("kept\n")
Path("~/.cache/torch/downloaded").expanduser().write_text("kept\n")

model = Model()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for batch in DataLoader(Slow(), batch_size=8):
    step(model, optimizer, batch)
