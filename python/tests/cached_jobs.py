"""Jobs on real files, whose batches with the cache must be those without it."""

import atexit
import itertools
import shutil
import tempfile
import textwrap

import albumentations  # noqa: F401  # here and below, or each job would import it
import cv2  # noqa: F401
import monai.transforms  # noqa: F401
import nibabel
import numpy as np
import soundfile
import torch
import torch_geometric.transforms  # noqa: F401
import torchvision.transforms.v2  # noqa: F401
from PIL import Image, PngImagePlugin

from feedtune_agent.apply import headroom
from feedtune_agent.cache import limits, memo, policy, space
from feedtune_agent.patching import wrap

from .applying import NO_CACHE, JobTest, answer, eager_cache, run, script
from .differential.comparing import compare
from .differential.jobs import TRANSFORMS

FILES, COUNT, EPOCHS = tempfile.mkdtemp(), 12, 5
atexit.register(shutil.rmtree, FILES)
HEAD = f"""
import io, pathlib, shutil, cv2, nibabel, soundfile
import monai.transforms as M, torchvision.transforms as T
from torchvision.transforms import v2
from PIL import Image
from feedtune_agent.apply.digests import digests_of
cv2.setNumThreads(0)
def path(i, suffix):
    return f"{FILES}/{{i}}.{{suffix}}"
def photo(i, suffix="jpg"):
    with open(path(i, suffix), "rb") as file:
        return Image.open(file).convert("RGB")
class Data:
    def __init__(self, load):
        self.load = load
    def __len__(self):
        return {COUNT}
    def __getitem__(self, i):
        return self.load(i)
def train(load, between=lambda epoch: None, step=lambda batch: None, **options):
    loader = DataLoader(Data(load), 2, True, collate_fn=list, **options)
    for epoch in range({EPOCHS}):
        for batch in loader:
            print(b"".join(digests_of(batch).values()).hex(), torch.rand(1))
            step(batch)
        between(epoch)
"""
# With this, only the libraries' work can be cached, and no whole sample.
DRAW = "torch.rand(1)"


def setUpModule():
    chance = np.random.default_rng(0)
    for i in range(COUNT):
        pixels = chance.integers(0, 256, (48, 64, 3), np.uint8)
        image, text = Image.fromarray(pixels), PngImagePlugin.PngInfo()
        text.add_text("name", str(i))
        image.save(f"{FILES}/{i}.jpg")
        image.convert(("RGB", "RGBA", "L", "P")[i % 4]).save(f"{FILES}/{i}.png", pnginfo=text)
        volume = chance.random((8, 9, 10), np.float32)
        np.savez_compressed(f"{FILES}/{i}.npz", x=volume, y=volume > 0.5)
        np.savetxt(f"{FILES}/{i}.txt", volume[0])
        nibabel.save(nibabel.Nifti1Image(volume, np.diag([2, 1, 1, 1])), f"{FILES}/{i}.nii.gz")
        soundfile.write(f"{FILES}/{i}.flac", volume.ravel(), 8000)
        torch.save({"x": torch.from_numpy(volume), "name": str(i)}, f"{FILES}/{i}.pt")


def cached(workers=0, patch=lambda: None, **options):
    return lambda: (patch(), answer(True, cache=eager_cache(**options), workers=workers)())


class CacheTest(JobTest):
    def hits(self, body, prepare=None, says="", has_hits=True):
        """Holds the job to the plain one. With `has_hits`, so has each batch of its last epoch."""
        tuned = self.same(HEAD + textwrap.dedent(body), prepare or cached(), None, says)
        if has_hits is not None:
            self.assertEqual(tuned.hits >= COUNT // 2, has_hits, tuned[2:])
        return tuned


class LibraryTest(CacheTest):
    def test_each_decoder_is_cached_and_hands_out_copies(self):
        for kind, load in (
            ("decoded images", "np.array(Image.open(path(i, 'jpg')))"),
            ("decoded images", "np.array(photo(i, 'png').resize((9, 7)))"),
            (
                "decoded images",
                "np.array(Image.open(io.BytesIO(open(path(i, 'jpg'), 'rb').read())))",
            ),
            ("decoded images", "cv2.imread(path(i, 'png'), cv2.IMREAD_COLOR)"),
            ("decompressed arrays", "np.load(path(i, 'npz'))['x']"),
            ("parsed text files", "np.loadtxt(path(i, 'txt'))"),
            ("decompressed volumes", "nibabel.load(path(i, 'nii.gz')).get_fdata()"),
            ("decoded audio", "soundfile.read(path(i, 'flac'), dtype='float32')[0]"),
            ("loaded tensors", "torch.load(path(i, 'pt'))['x']"),
        ):
            body = f"""
            def load(i):
                x = {load}
                x += 1
                return x, {DRAW}
            train(load)
            """
            with self.subTest(load):
                self.hits(body, cached(patch=announce_any_rate), says=f"caching {kind} for")

    def test_a_list_of_transforms_is_cached_up_to_its_first_draw(self):
        for name, members in {
            "v1": "T.Compose([T.Resize(24), T.ToTensor(), T.RandomErasing(0.1, inplace=True),"
            " T.Normalize(0.5, 2, True)])(photo(i))",
            "v2": "v2.Compose([v2.ToImage(), v2.Resize(24), v2.RandomCrop(9)])(photo(i), i)",
            "user's": "T.Compose([T.ToTensor(), T.Lambda(lambda x: x + torch.rand(1))])(photo(i))",
        }.items():
            with self.subTest(name):
                body = f"train(lambda i: {members}, num_workers=2)"
                self.hits(body, cached(2, announce_any_rate), says="caching .*transformed samples")

    def test_monai_keeps_its_metadata_and_can_invert(self):
        body = """
        import monai.utils
        monai.utils.set_determinism(0)  # `inverse` seeds the transforms anew
        keys = "image"
        chain = M.Compose([M.LoadImaged(keys, ensure_channel_first=True), M.Spacingd(keys, 1.5),
            M.ScaleIntensityd(keys), M.RandFlipd(keys, 0.5)])
        def load(i):
            sample = chain({"image": path(i, "nii.gz")})
            back = chain.inverse(sample)["image"]
            return sample["image"].as_tensor(), sample["image"].affine, back.as_tensor()
        train(load)
        """
        self.hits(body, cached(patch=announce_any_rate), says="caching .*transformed samples")

    def test_albumentations_draws_from_its_own_generators_as_it_would(self):
        body = """
        import albumentations as A
        members = [A.Resize(24, 30), A.Normalize(), A.HorizontalFlip(0.1), A.RandomCrop(9, 9)]
        boxes = A.BboxParams("yolo", min_visibility=0.3)
        for chain in A.Compose(members, seed=1), A.Compose(members, boxes, seed=2):
            def load(i):
                more = {"bboxes": [[0.5, 0.5, 0.2, 0.3]]} if chain.processors else {}
                pixels = np.random.default_rng(i).integers(0, 256, (48, 64, 3), np.uint8)
                return chain(image=pixels, mask=pixels[..., 0].copy(), **more), members[0].params
            train(load)
        """
        self.hits(body, cached(patch=announce_any_rate), says="caching transformed samples")

    def test_a_graph_is_cached_up_to_its_first_draw(self):
        for transform in (
            "G.Compose([G.ToUndirected(), G.AddRandomWalkPE(3), G.RandomJitter(0.1), G.Center()])",
            "G.AddRandomWalkPE(3)",
        ):
            body = f"""
            import torch_geometric.transforms as G
            from torch_geometric.data import Data as Graph
            edges, transform = torch.randint(9, ({COUNT}, 2, 20)), {transform}
            graphs = [Graph(edge_index=e.clone(), pos=torch.rand(9, 2)) for e in edges]
            train(lambda i: (transform(graphs[i]).to_dict(), {DRAW}))
            """
            with self.subTest(transform):
                self.hits(body, cached(patch=announce_any_rate), says="caching transformed samples")

    def test_texts_are_padded_for_their_batch_and_follow_the_tokenizer(self):
        for padding in ("", "direction='left', pad_to_multiple_of=8", "length=12"):
            body = f"""
            import json
            from tokenizers import Tokenizer, models, normalizers, pre_tokenizers
            tokenizer = Tokenizer(models.WordLevel({{"?": 0, "a": 1, "B": 2, "b": 3}}, "?"))
            tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
            tokenizer.enable_padding({padding})
            tokenizer.enable_truncation(10)
            def load(i):
                texts = ["a B " * (i % 7 + 1), ("B c", "a " * int(torch.randint(1, 3, ())))]
                states = (json.loads(e.__getstate__()) for e in tokenizer.encode_batch(texts))
                return [json.dumps(state, sort_keys=True) for state in states]
            def between(epoch):
                if epoch == 1:
                    tokenizer.normalizer = normalizers.Lowercase()
                    tokenizer.add_tokens(["c"])
            train(load, between)
            """
            with self.subTest(padding):
                self.hits(body, cached(patch=announce_any_rate), says="caching tokenized texts")

    def test_a_stream_and_a_datasets_own_threads_use_the_cache(self):
        body = f"""
        from concurrent.futures import ThreadPoolExecutor
        class Stream(torch.utils.data.IterableDataset):
            def __iter__(self):
                with ThreadPoolExecutor(1) as pool:
                    for i in torch.randperm({COUNT}).tolist():
                        other = pool.submit(lambda: cv2.imread(path(i, "png")))
                        yield np.array(photo(i)), other.result()
        loader = DataLoader(Stream(), 2, collate_fn=list, num_workers=%d)
        for epoch in range({EPOCHS}):
            for batch in loader:
                print(b"".join(digests_of(batch).values()).hex())
        """
        for workers in (0, 1):
            self.hits(body % workers, cached(workers))

    def test_a_new_worker_waits_for_a_slow_batch_that_the_cache_has_in_part(self):
        body = f"""
        def load(i):
            time.sleep(0.12 * (i % 2))
            return i
        loader = DataLoader(Data(load), 2, num_workers=1)
        for count in (4, {COUNT}):
            loader.batch_sampler.sampler = range(count)
            print(list(loader))
        """
        tuned = self.hits(body, cached(1), has_hits=None)
        self.assertGreaterEqual(tuned.validated, 4, tuned[2:])

    def test_a_dataset_that_calls_super_is_cached_whole(self):
        body = """
        class Data(Data):
            def __getitem__(self, i):
                return super().__getitem__(i)
        train(lambda i: sum(range(20_000)) + i)
        """
        self.hits(body, cached(patch=announce_any_rate), says="caching whole samples")

    def test_an_image_that_is_changed_drafted_or_closed_is_the_plain_one(self):
        body = f"""
        def load(i):
            with Image.open(path(i, "jpg")) as source:
                if i % 2:
                    source.draft("L", (16, 16))
                small, other = source.resize((9, 9)), source.convert("L")
            source.paste(0, (0, 0, 12, 12))
            other.putpixel((0, 0), i)
            return small, other.resize((5, 5)), source.copy(), source.fp, {DRAW}
        train(load)
        """
        self.hits(body)

    def test_a_changed_transform_or_file_is_noticed(self):
        body = f"""
        for i in range({COUNT}):
            shutil.copy(path(i, "jpg"), f"{{i}}.jpg"), shutil.copy(path(i, "npz"), f"{{i}}.npz")
        time.sleep(0.03)
        chain = T.Compose([T.Resize(24), T.ToTensor(), T.RandomCrop(9)])
        def between(epoch):
            shutil.copy(path(epoch + 1, "jpg"), "0.jpg"), shutil.copy(path(epoch, "npz"), "9.npz")
            chain.transforms[0].size = 20 + (epoch > 0)
            time.sleep(0.03 * (epoch % 2))
        def load(i):
            return chain(Image.open(f"{{i}}.jpg").convert("RGB")), np.load(f"{{i}}.npz")["x"]
        train(load, between)
        """
        self.hits(body)

    def test_a_result_shares_with_its_input_what_the_plain_one_does(self):
        body = f"""
        rows, chain = torch.zeros({COUNT}, 1, 8, 8), T.Compose([T.CenterCrop(4)])
        normalize = T.Compose([T.Normalize(1, 2, inplace=True)])
        train(lambda i: (chain(rows[i]).add_(1).clone(), normalize(rows[i]).clone(), {DRAW}))
        print(rows.sum())
        """
        self.hits(body, has_hits=None)

    def test_a_damaged_file_raises_where_it_would(self):
        body = f"""
        def load(i):
            content = pathlib.Path(path(i, "jpg")).read_bytes()
            image = Image.open(io.BytesIO(content[: 900 if i % 2 else None]))
            try:
                image = image.convert("RGB")
            except OSError as error:
                return str(error)
            return np.array(image), {DRAW}
        train(load)
        """
        self.hits(body, has_hits=None)


class WholeSampleTest(CacheTest):
    def test_a_rank_finds_the_samples_that_another_has_loaded(self):
        body = """
        def rank():
            for batch in DataLoader(Data(lambda i: np.array(photo(i))), 2, collate_fn=list):
                print(b"".join(digests_of(batch).values()).hex(), flush=True)
        rank()
        os.waitpid(os.fork() or (rank(), os._exit(0)), 0)
        """
        tuned = self.hits(body, cached(patch=from_the_start), has_hits=None)
        self.assertGreater(tuned.hits, COUNT // 4)

    def test_the_users_own_code_is_cached_in_any_kind_of_worker(self):
        for workers, options in (
            (0, ""),
            (2, "num_workers=2"),
            (2, "num_workers=2, persistent_workers=True"),
        ):
            body = f"""
            labels = torch.arange({COUNT})
            def load(i):
                wave = soundfile.read(path(i, "flac"))[0]
                label = labels[i].clone() if {workers} else labels[i]
                return torch.from_numpy(np.abs(np.fft.rfft(wave))), label
            train(load, step=lambda batch: batch[0][0].zero_(), {options})
            """
            with self.subTest(options):
                self.hits(body, cached(workers, announce_any_rate), says="caching .*whole samples")

    def test_a_change_of_state_or_of_a_file_makes_new_samples(self):
        for change in (
            "settings['scale'] = 2",
            "settings['table'][3] = 5",
            "settings['act'] = lambda x: -x",
            "settings['file'] = pathlib.Path('config.py')",
            "pathlib.Path('data').write_text('other'); time.sleep(0.03)",
        ):
            body = f"""
            time.sleep(0.03)
            settings = dict(scale=1, table=np.zeros({COUNT}), act=lambda x: x)
            settings["file"] = pathlib.Path("data")
            def load(i):
                s = settings
                return s["act"](s["scale"] * i + s["table"][i]), s["file"].read_text()
            def between(epoch):
                if epoch == 1:
                    {change}
            train(load, between, num_workers=2)
            """
            with self.subTest(change):
                self.hits(body, cached(2))

    def test_fresh_entropy_and_clocks_are_never_cached(self):
        for head, value in (
            ("", "np.random.default_rng().random()"),
            ("", "random.Random().random()"),
            ("", "os.urandom(8)"),
            ("", "torch.Generator().seed()"),
            ("", "time.time_ns()"),
            ("from time import time_ns", "time_ns()"),
            ("import datetime", "datetime.datetime.now()"),
            ("import uuid", "uuid.uuid4()"),
        ):
            body = f"""
            {head}
            seen = []
            train(lambda i: i == 5 and {value}, step=lambda b: seen.extend(filter(None, b)))
            print(len(set(seen)), "values")
            """
            with self.subTest(value):
                tuned = run(script(HEAD + textwrap.dedent(body)), cached(patch=never_audit))
                self.assertEqual(tuned.lines[-1], f"{EPOCHS} values", tuned.said)
                self.assertNotIn("warning", tuned.said)

    def test_a_rare_draw_and_a_side_effect_happen_in_each_epoch(self):
        for rare in ("random.random()", "print('loading')", "torch.initial_seed()"):
            with self.subTest(rare):
                between = "lambda epoch: torch.manual_seed(epoch)"
                self.hits(f"train(lambda i: i == 5 and {rare}, {between})", has_hits=None)

    def test_an_audit_ends_a_cache_whose_samples_follow_a_hidden_state(self):
        body = """
        train(lambda i: (i, np.get_printoptions()["linewidth"]),
            lambda epoch: np.set_printoptions(linewidth=80 + epoch), num_workers=1)
        """
        self.hits(body, cached(1), says="warning: the cache is off", has_hits=None)


class DifferentialTest(JobTest):
    def test_generated_jobs_with_transforms_are_the_plain_ones(self):
        hits = 0
        for seed, transform in zip(range(1000, 1016), itertools.cycle(TRANSFORMS)):
            fixed = {"cached": True, "exact": True, "start": None, "entropy": None}
            difference, trace = compare(seed, transform=transform, **fixed)
            hits += bool(trace.hits)
            with self.subTest(seed):
                self.assertFalse(difference, difference)
        self.assertGreater(hits, 8)


class RowsTest(JobTest):
    JOB = """
    from torch.utils.data import Subset, TensorDataset
    x, y, a = torch.rand(9, 3, 2), torch.arange(9), np.random.rand(9, 4)
    class Own:
        def __init__(self, x, y):
            self.x, self.y = x, y
        def __len__(self):
            return 9
        def __getitem__(self, i):
            return %s
    stack, stacks = torch.stack, []
    torch.stack = lambda *a, **kw: stacks.append(1) or stack(*a, **kw)
    for batch in DataLoader(%s, 4, True):
        parts = [batch] if torch.is_tensor(batch) else batch
        for part in parts.values() if isinstance(parts, dict) else parts:
            print(type(batch), part.tolist(), part.dtype, part.stride(), part.grad_fn is None)
    print("stacked" if stacks else "indexed", file=sys.stderr)
    """

    def test_rows_come_with_one_indexing_operation_where_that_is_the_same(self):
        pair = "self.x[i], self.y[i]"
        for way, sample, dataset in (
            ("indexed", pair, "TensorDataset(x, y)"),
            ("indexed", pair, "Subset(Subset(x, [8, 0, 3, 1, 2]), range(1, 5))"),
            ("indexed", pair, "a.astype(np.float32)"),
            ("indexed", pair, "Own(a, y.numpy().astype(np.int16))"),
            ("indexed", "{'x': self.x[i], 'y': self.y[i]}", "Own(x, a[:, 0].copy())"),
            ("stacked", pair, "Subset(x, [-1, 2])"),
            ("stacked", pair, "TensorDataset(x.requires_grad_())"),
            ("stacked", pair, "Own(torch.rand(9, 2, 2, 3).permute(0, 3, 1, 2), y)"),
            ("stacked", pair, "Own(x, list(range(9)))"),
            ("stacked", "self.x[i] * 2, self.y[i]", "Own(x, y)"),
            ("stacked", "self.x[i].T, self.y[i // 2]", "Own(x, y)"),
            ("stacked", "self.x[i], self.y", "Own(x, y)"),
        ):
            with self.subTest(sample=sample, dataset=dataset):
                prepare = answer(cache={**NO_CACHE, "bytes": 1 << 30}, workers=0)
                self.same(self.JOB % (sample, dataset), prepare, None, says=f"{way}\n")


class SpaceTest(CacheTest):
    JOB = f"""
    def cache_files():
        links = (f"/proc/self/fd/{{fd}}" for fd in os.listdir("/proc/self/fd"))
        return [link for link in links if "(deleted)" in os.path.realpath(link)]
    def between(epoch):
        if epoch == 1:
            %s
    train(lambda i: (np.load(path(i, "npz"))["x"], {DRAW}), between)
    """

    def test_damage_is_a_miss(self):
        for damage in (
            "os.truncate(f, os.path.getsize(f) // 2)",
            "os.pwrite(os.open(f, os.O_WRONLY), b'x' * 3000, 2000)",
        ):
            with self.subTest(damage), tempfile.TemporaryDirectory() as folder:
                on_disk = f"for f in cache_files() if {folder!r} in os.path.realpath(f)"
                self.hits(
                    self.JOB % f"[{damage} {on_disk}]", cached(folder=folder, in_memory=False)
                )

    def test_a_folder_that_is_gone_is_a_miss(self):
        prepare = cached(folder="/no/such/folder", in_memory=False)
        self.hits(self.JOB % "pass", prepare, has_hits=False)

    def test_a_cached_function_can_still_be_pickled(self):
        body = "import pickle\nfunctions = [np.loadtxt, cv2.imread, soundfile.read, torch.load]\n"
        body += textwrap.dedent(self.JOB % "print(pickle.dumps([*functions, torch.load]))")
        self.hits(body)

    def test_a_full_cache_keeps_what_it_has(self):
        whole = self.hits(self.JOB % "pass").hits
        part = self.hits(self.JOB % "pass", cached(bytes=8000), has_hits=None).hits
        self.assertTrue(0 < part < whole, (part, whole))

    def test_the_cache_gives_its_memory_back(self):
        def patch():
            space.CHECK_SECONDS, space.local_folder, limits.start_watcher = 0, str, id
            headroom.spare_memory = lambda: -(1 << 30) if "SHORT" in space.os.environ else 1 << 30

        body = self.JOB % "os.environ['SHORT'] = '1'"
        body += "print([f for f in cache_files() if 999 < os.path.getsize(f) < 1e6])"
        self.assertGreater(self.hits(body, cached(patch=patch), has_hits=None).hits, 0)

    def test_the_watcher_shrinks_the_cache_while_the_job_takes_no_batch(self):
        body = textwrap.dedent(self.JOB % "pass") + textwrap.dedent("""
        from feedtune_agent.cache import space, store
        cache = space.present.store
        print(cache.size_of(store.MEMORY) > 0)
        cache.set_word(store.BOUND, 0)
        while cache.size_of(store.MEMORY):
            time.sleep(0.01)
        """)
        tuned = run(script(HEAD + body), cached())
        self.assertEqual((tuned.status, tuned.lines[-1]), (0, "True"), tuned.said)

    def test_a_job_that_is_fed_or_reads_once_gets_no_cache(self):
        report = "print('feedtune-cache' in subprocess.getoutput('ls -l /proc/$PPID/fd'))"
        options = {**NO_CACHE, "bytes": 1 << 30}
        for loop in (
            "for batch in DataLoader(Slow(length=80), 4): pass",
            "n = 1\nfor e in range(1, n + 1):\n for b in DataLoader(Slow(length=80), 4):\n  pass",
            "for epoch in range(2):\n  for batch in DataLoader(range(20)): time.sleep(0.01)",
        ):
            with self.subTest(loop):
                self.same(f"{loop}\n{report}", answer(cache=options, workers=0), None)


def from_the_start():
    def beginning(begin, caching, loader):
        caching.is_wanted = True
        begin(caching, loader)

    wrap(policy.Caching, "pass_begun", beginning)


def never_audit():
    memo.Scope.takes_audit = lambda *_: False
    memo.Scope.audit = lambda *_: None


def announce_any_rate():
    """These jobs are too small for the cache to make them faster."""

    def ending(end, caching):
        caching._first_rate = 1e-9
        end(caching)

    wrap(policy.Caching, "pass_ended", ending)
