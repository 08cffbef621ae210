"""Writes data as the usual libraries do, and prints as JSON what they read of it."""

import io
import json
import sys
import tarfile
from pathlib import Path

import datasets
import numpy
import pandas
import polars
import pyarrow
import pyarrow.parquet
import webdataset
from PIL import Image

ROOT = Path(sys.argv[1])
CODECS = None, "snappy", "gzip", "brotli", "zstd", "lz4"


def path_of(*parts):
    path = ROOT.joinpath(*parts)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def photo(width, height):
    y, x = numpy.mgrid[:height, :width]
    waves = [
        127 + 120 * numpy.sin((x * a + y * b) * 6 / width) for a, b in ((1, 0), (0, 1), (1, 1))
    ]
    grain = numpy.random.default_rng(0).normal(0, 3, (height, width, 1))
    return Image.fromarray((numpy.dstack(waves) + grain).clip(0, 255).astype("uint8"))


def encoded(width):
    data = io.BytesIO()
    photo(width, 2).save(data, "PNG")
    return {"bytes": data.getvalue(), "path": None}


def leaves(name, value):
    """An image stands as its width, and a list of structs as a list for each of their fields."""
    first = value[0] if isinstance(value, list) and value else None
    if isinstance(value, dict) and "bytes" in value:
        return {name: Image.open(io.BytesIO(value["bytes"])).width}
    if isinstance(value, dict):
        return {k: v for key in value for k, v in leaves(f"{name}.{key}", value[key]).items()}
    if isinstance(first, dict) and "bytes" in first:
        return leaves(name, dict(enumerate(value))) | {f"{name}.path": [None] * len(value)}
    if isinstance(first, dict):
        return {f"{name}.{key}": [item[key] for item in value] for key in first}
    return {} if value is None else {name: value}


def tables():
    rows = [
        {
            "text": f"é {n}" if n % 5 else None,
            "score": n + 0.25,
            "flag": n % 2 == 0,
            "tokens": [None, [], [n], [n, None, 2]][n % 4],
            "grid": [[[1, 2], [n]], [[], None, [None]], [], None, [[n]]][n % 5],
            "source": {"site": "a", "rank": {"top": n}} if n % 3 else None,
            "turns": [{"role": "user", "ids": [n, i]} for i in range(1 + n % 2)],
            "image": encoded(n + 1),
            "pages": [encoded(i + 2) for i in range(1 + n % 3)],
        }
        for n in range(20)
    ]
    table = pyarrow.Table.from_pylist(rows)
    writers = {
        "pyarrow": lambda path, codec: pyarrow.parquet.write_table(
            table, path, compression=codec, row_group_size=8, data_page_version="2.0"
        ),
        "pandas": lambda path, codec: table.to_pandas(types_mapper=pandas.ArrowDtype).to_parquet(
            path, compression=codec
        ),
        "polars": lambda path, codec: polars.from_arrow(table).write_parquet(
            path, compression=codec or "uncompressed"
        ),
        "datasets": lambda path, _: datasets.Dataset(table).to_parquet(path),
    }
    read = {}
    for library, write in writers.items():
        for codec in ["own"] if library == "datasets" else CODECS:  # that one takes none
            write(str(path := path_of("tables", f"{library}-{codec}.PARQUET")), codec)
            read[str(path)] = [
                {k: v for name in row for k, v in leaves(name, row[name]).items()}
                for row in pyarrow.parquet.read_table(path).to_pylist()
            ]
    return read


def images():
    """Beside each stand Pillow's pixels: all of them, and those at 32 x 32."""
    whole = photo(150, 134)
    forms = {
        "plain.JPG": (whole, {}),
        "full-chroma.jpg": (whole, {"subsampling": 0}),
        "progressive.jpeg": (whole, {"progressive": True}),
        "restarts.jpg": (whole, {"restart_marker_blocks": 3}),
        "grey.jpg": (whole.convert("L"), {}),
        "cmyk.jpg": (whole.convert("CMYK"), {}),
        "plain.Png": (whole, {}),
        "grey.png": (whole.convert("L"), {}),
        "palette.png": (whole.convert("P"), {}),
        "alpha.png": (whole.convert("RGBA"), {}),
        "lossy.webp": (whole, {}),
        "grey.webp": (whole.convert("L"), {}),
        "lossless.webp": (whole, {"lossless": True}),
        "animated.webp": (whole, {"save_all": True, "append_images": [whole.rotate(90)]}),
    }
    for name, (image, options) in forms.items():
        image.save(path := path_of("images", name), **options)
        path_of("images", name + ".0").write_bytes(Image.open(path).convert("RGB").tobytes())
        (small := Image.open(path)).draft(None, (32, 32))
        small = small.convert("RGB").resize((32, 32), Image.Resampling.NEAREST)
        path_of("images", name + ".32").write_bytes(small.tobytes())
    return [str(ROOT / "images" / name) for name in forms]


def members():
    names = (
        "README a.txt LICENSE a.CLS __meta__ __info__/a.json b.x.txt d/__c__.txt d.e/plain d/e.txt"
    )
    with tarfile.open(path := path_of("members.tar"), "w") as shard:
        for name in names.split():
            (member := tarfile.TarInfo(name)).size = len(name)
            shard.addfile(member, io.BytesIO(name.encode()))
        (link := tarfile.TarInfo("link.txt")).type = tarfile.SYMTYPE
        shard.addfile(link)
    return {
        sample["__key__"]: {k: v.decode() for k, v in sample.items() if not k.startswith("__")}
        for sample in webdataset.WebDataset(str(path), shardshuffle=False)
    }


def write_tree(folder, names):
    for name in names.split():
        path_of(folder, name).write_text('{"a": 1}\n')


def patterns():
    write_tree(
        "tree",
        "top.jsonl data/train-0.jsonl data/test-1.jsonl data/en/train-2.jsonl"
        " data/de/x/train-a.jsonl data/.old/train-3.jsonl data/.train-4.jsonl"
        " data/__cache__/train-5.jsonl data/__6.jsonl",
    )
    texts = (
        "* ** **/*.jsonl data/* data/** data/**/train* data/*/*.jsonl */train-?.jsonl **/x/*"
        " data/**/*-[0-9].jsonl data/**/*-[!0-9].jsonl data/.old/* data/__cache__/** data/.t*"
    )
    return {t: datasets.data_files.resolve_pattern(t, str(ROOT / "tree")) for t in texts.split()}


def repositories():
    two = "configs:\n- {config_name: en, data_files: 'en/*'}\n- config_name: de\n  default: true\n"
    two += "  data_files:\n  - {split: train, path: ['de/a*', 'de/b*']}\n"
    two += "  - {split: test, path: t.jsonl}"
    layouts = {
        "card": ("en/a.jsonl de/a.jsonl de/b.jsonl de/c.jsonl t.jsonl", two),
        "folder": (
            "x/train.jsonl x/notes.jsonl y/train.jsonl",
            "configs: [{config_name: x, data_dir: x}]",
        ),
        "sharded": ("data/a-00000-of-00001.jsonl data/b-00000-of-00001.jsonl train.jsonl", ""),
        "folders": ("train/a.jsonl my_val/b.jsonl contest/c.jsonl test.jsonl", ""),
        "names": ("a/train_1.jsonl my-test.jsonl trains.jsonl", "license: mit"),
        "plain": ("a.jsonl b/c.jsonl banner.png _SUCCESS", ""),
    }
    read = {}
    for name, (files, card) in layouts.items():
        write_tree(name, files)
        path_of(name, "README.md").write_text(f"---\n{card}\n---\n" if card else "About")
        builder = datasets.load_dataset_builder(str(ROOT / name), cache_dir=str(ROOT / "cache"))
        read[name] = [file for split in builder.config.data_files.values() for file in split]
    return read


print(json.dumps({f.__name__: f() for f in (tables, images, members, patterns, repositories)}))
