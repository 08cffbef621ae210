"""open_clip's own trainer on slow WebDataset shards. By hand, they are copied first."""

import io
import json
import os
import shutil
import sys
import tarfile
from pathlib import Path

import common

SHARDS, SAMPLES = 16, 32
if common.MAKES:
    os.makedirs("data/model")
    for shard in range(SHARDS):
        with tarfile.open(f"data/{shard}.tar", "w") as archive:
            for n in range(shard * SAMPLES, (shard + 1) * SAMPLES):
                for kind, content in {
                    "jpg": common.jpeg(n, (800, 600)),
                    "txt": b"a %d" % n,
                }.items():
                    member = tarfile.TarInfo(f"{n}.{kind}")
                    member.size = len(content)
                    archive.addfile(member, io.BytesIO(content))
    vision = {"image_size": 32, "layers": 1, "width": 16, "head_width": 16, "patch_size": 16}
    text = {"context_length": 8, "vocab_size": 49408, "width": 8, "heads": 1, "layers": 1}
    model = {"embed_dim": 8, "vision_cfg": vision, "text_cfg": text}
    Path("data/model/open_clip_config.json").write_text(json.dumps({"model_cfg": model}))
    sys.exit()

folder = "data"
if common.BY_HAND:
    folder = "copy"
    os.makedirs(folder, exist_ok=True)
    common.in_parallel(lambda n: shutil.copy(f"data/{n}.tar", folder), range(SHARDS), SHARDS)
common.run(
    f"python -m open_clip_train.main --train-data {folder}/{{0..{SHARDS - 1}}}.tar"
    f" --dataset-type webdataset --train-num-samples {SHARDS * SAMPLES} --batch-size 16"
    f" --model local-dir:data/model --epochs {common.EPOCHS} --warmup 1 --save-frequency 1000"
    " --precision fp32 --device cpu --logs out --name job"
)
common.print_checkpoint(f"out/job/checkpoints/epoch_{common.EPOCHS}.pt")
