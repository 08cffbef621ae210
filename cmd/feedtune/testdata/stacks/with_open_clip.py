"""open_clip's own trainer on WebDataset shards. By hand, each worker keeps what it has decoded."""

import io
import json
import os
import sys
import tarfile
from pathlib import Path

import common

SHARDS, SAMPLES = 8, 32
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

flags = (
    f"--model local-dir:data/model --train-data data/{{0..{SHARDS - 1}}}.tar"
    " --dataset-type webdataset"
    f" --train-num-samples {SHARDS * SAMPLES} --batch-size 16 --epochs {common.EPOCHS} --warmup 1"
    " --save-frequency 1000 --precision fp32 --device cpu --logs out --name job"
)
if sys.argv[1:] == ["patched"]:
    import functools

    from open_clip_train import data, main

    data.decode_pil_rgb = functools.cache(data.decode_pil_rgb)
    main.main(flags.split())
else:
    own = f"python -m open_clip_train.main {flags}"
    common.run(f"python {__file__} patched" if common.BY_HAND else own)
    common.print_checkpoint(f"out/job/checkpoints/epoch_{common.EPOCHS}.pt")
