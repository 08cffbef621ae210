"""`lerobot-train` on two cameras. Its step fills the cores, so by hand it goes without workers."""

import os
import sys
from pathlib import Path

import common
import numpy as np

CAMERAS, EPISODES, FRAMES = ["observation.images.top", "observation.images.wrist"], 4, 64
if common.MAKES:
    from lerobot.configs.video import RGBEncoderConfig
    from lerobot.datasets import LeRobotDataset

    video = {"dtype": "video", "shape": (96, 128, 3), "names": ["height", "width", "channels"]}
    joints = {"dtype": "float32", "shape": (2,), "names": None}
    features = {"observation.state": joints, "action": joints, **dict.fromkeys(CAMERAS, video)}
    data = LeRobotDataset.create("made/up", 30, features, "data", rgb_encoder=RGBEncoderConfig())
    for n in range(EPISODES * FRAMES):
        image = (np.stack([common.smooth(n + c, 96, 128) for c in range(3)], -1) % 256).astype("u1")
        state = common.smooth(n, 2).astype(np.float32)
        frame = {"observation.state": state, "action": -state, "task": "reach"}
        data.add_frame({**frame, **dict.fromkeys(CAMERAS, image)})
        if n % FRAMES == FRAMES - 1:
            data.save_episode()
    data.finalize()
    sys.exit()

if "ONLY_READS" in os.environ:
    from lerobot.datasets import LeRobotDataset
    from torch.utils.data import DataLoader

    loader = DataLoader(LeRobotDataset("made/up", "data"), 8)
    batches = (batch for _ in range(common.EPOCHS) for batch in loader)
    common.print_weights(batch[camera].sum(0) for batch in batches for camera in CAMERAS)
    sys.exit()

flags = (
    "--dataset.repo_id=made/up --dataset.root=data --output_dir=out --batch_size=8"
    f" --steps={8 * common.EPOCHS} --policy.type=act --policy.device=cpu --policy.push_to_hub=false"
    " --policy.pretrained_backbone_weights=null --policy.dim_model=32 --policy.dim_feedforward=32"
    " --policy.n_encoder_layers=1 --policy.use_vae=false --policy.chunk_size=4"
    " --policy.n_action_steps=4"
)
common.run(f"lerobot-train {flags}" + " --num_workers=0" * common.BY_HAND)
saved = Path("out/checkpoints/last/pretrained_model/model.safetensors").read_bytes()
common.print_weights([np.frombuffer(saved, np.uint8)])
