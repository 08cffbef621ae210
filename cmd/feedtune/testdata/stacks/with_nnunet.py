"""`nnUNetv2_train` on small volumes. Its draws have no seed, so no two runs learn the same."""

import json
import os
import sys
from pathlib import Path

import common
import numpy as np

for name in ("raw", "preprocessed"):
    os.environ[f"nnUNet_{name}"] = f"data/{name}"
os.environ.update(nnUNet_results="out", nnUNet_compile="false", nnUNet_def_n_proc="1")
if common.MAKES:
    import nibabel

    folder = Path("data/raw/Dataset001_MadeUp")
    for part in ("imagesTr", "labelsTr"):
        (folder / part).mkdir(parents=True)
    for n in range(5):
        volume = common.smooth(n, 32, 32, 32).astype(np.float32)
        for name, array in {f"imagesTr/c{n}_0000": volume, f"labelsTr/c{n}": volume > 0}.items():
            image = nibabel.Nifti1Image(array.astype(np.float32), np.eye(4))
            nibabel.save(image, folder / f"{name}.nii.gz")
    about = {"channel_names": {"0": "MR"}, "labels": {"background": 0, "lesion": 1}}
    about.update(numTraining=5, file_ending=".nii.gz")
    (folder / "dataset.json").write_text(json.dumps(about))
    common.run("nnUNetv2_plan_and_preprocess -d 1 -c 3d_fullres -np 1 -npfp 1 --no_pbar")
    path = Path("data/preprocessed/Dataset001_MadeUp/nnUNetPlans.json")
    plans = json.loads(path.read_text())
    network = plans["configurations"]["3d_fullres"]["architecture"]["arch_kwargs"]
    network["features_per_stage"] = [2] * network["n_stages"]
    path.write_text(json.dumps(plans))
    sys.exit()

if common.BY_HAND:  # the workers and the step's threads share the cores
    os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
common.run("nnUNetv2_train 1 3d_fullres 0 -device cpu -tr nnUNetTrainer_1epoch")
common.print_checkpoint(next(Path("out").rglob("checkpoint_final.pth")))
