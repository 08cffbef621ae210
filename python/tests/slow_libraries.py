"""Other libraries' loaders under `feedtune run`, against what a job gets from them alone."""

import atexit
import importlib
import os
import tempfile
from unittest import mock

from .applying import JobTest, answer, eager_cache, run, script

CONFIG_FOLDER = tempfile.TemporaryDirectory()
atexit.register(CONFIG_FOLDER.cleanup)
with mock.patch.dict(os.environ, YOLO_OFFLINE="true", YOLO_CONFIG_DIR=CONFIG_FOLDER.name):
    from ultralytics.data.build import InfiniteDataLoader

STATEFUL = """
from torchdata.stateful_dataloader import StatefulDataLoader
def build():
    torch.manual_seed(0)
    return StatefulDataLoader(Slow(length=240), 4, shuffle=True, num_workers=%d)
loader = build()
for step, batch in zip(range(30), loader):
    print(batch, loader.state_dict())
state, loader = loader.state_dict(), build()
loader.load_state_dict(state)
train(loader, 2)
"""
LITDATA = """
import litdata
cache = litdata.streaming.Cache("chunks", chunk_size=4)
for number in range(24):
    cache[number] = number
cache.done()
cache.merge()
def build():
    return litdata.StreamingDataLoader(litdata.StreamingDataset("chunks"), batch_size=2)
loader = build()
train(itertools.islice(loader, 3))
state, loader = loader.state_dict(), build()
loader.load_state_dict(state)
train(loader, 2)
subprocess.run(["rm", "-r", "chunks"])  # its index holds the time
"""
GRAIN = """
import grain
threads, options = set(), grain.ReadOptions(num_threads=1, prefetch_buffer_size=4)
Slow.__repr__ = lambda _: "a source"  # a checkpoint holds it
source = Slow(lambda i: threads.add(threading.get_ident()) or i)
data = grain.MapDataset.source(source).shuffle(0).to_iter_dataset(options).batch(4)
data = data.mp_prefetch(grain.MultiprocessingOptions(0))
sampler = grain.samplers.IndexSampler(48, shuffle=True, seed=0, num_epochs=1)
steps = [grain.transforms.Batch(4)]
loader = grain.DataLoader(
    data_source=source, sampler=sampler, operations=steps, read_options=options
)
batches = iter(%s)
train(itertools.islice(batches, 4))
print(batches.get_state())
train(batches)
print(len(threads), "threads", file=sys.stderr)
"""


def setUpModule():
    """Each job would import these again."""
    for name in ("accelerate", "grain", "litdata", "monai.data", "timm.data.loader"):
        importlib.import_module(name)


def as_studied(prepare):
    """The study has seen the job's present code."""
    same_code = mock.patch("feedtune_agent.apply.unvalidated.digest_of_code", return_value=None)
    return lambda: (same_code.start(), prepare())


class LibrariesTest(JobTest):
    def test_the_order_and_the_draws_are_the_same(self):
        for module, kind in (
            ("timm.data.loader", "MultiEpochsDataLoader"),
            (InfiniteDataLoader.__module__, "InfiniteDataLoader"),
            ("torchdata.stateful_dataloader", "StatefulDataLoader"),
            ("monai.data", "ThreadDataLoader"),
        ):
            for own in (0, 1):
                loader = f"{kind}(Slow(length=96), batch_size=4, shuffle=True, num_workers={own})"
                with self.subTest(loader):
                    self.same(f"from {module} import {kind}\ntrain({loader}, 3)")

    def test_ultralytics_may_start_its_iterator_anew(self):
        self.same("""
            from ultralytics.data.build import InfiniteDataLoader
            loader = InfiniteDataLoader(Slow(length=96), batch_size=4, shuffle=True)
            for _ in range(3):
                train(loader)
                loader.reset()
        """)

    def test_each_checkpoint_of_a_stateful_loader_is_the_plain_one(self):
        for own in (0, 1):
            self.same(STATEFUL % own)

    def test_litdata_resumes_as_the_plain_job_does(self):
        self.same(LITDATA, gains=False, says="keeps its own settings")

    def test_grain_gets_checked_threads_and_keeps_its_processes(self):
        for kind in ("data", "loader"):
            checked = as_studied(answer(workers=2, read_threads=8, read_ahead=16))
            self.same(GRAIN % kind, checked, gains=None, says=r"=2 in the script.*\n[2-9] threads")

    def test_grain_is_left_alone_without_a_check_of_its_present_code(self):
        for prepare, reason in (
            (as_studied(answer(checked=False, read_threads=8)), "has not checked them"),
            (as_studied(answer(exact=True, read_threads=8)), "--exact"),
            (answer(data={"code": "other"}, read_threads=8), "not what the study has checked"),
        ):
            self.same(GRAIN % "data", prepare, gains=None, says=reason + r".*\n1 threads")

    def test_whatever_drives_pytorchs_iterators_keeps_its_batches(self):
        job = """
            from torch.utils.data.dataloader import _SingleProcessDataLoaderIter as Iterator
            holder = type("Holder", (), {})()
            loader = DataLoader(Slow(length=24), 4, shuffle=True)
            vars(holder).update({n: getattr(loader, n) for n in dir(loader) if n[:2] != "__"})
            for _ in range(2):
                train(Iterator(holder))
        """
        self.same(job, answer(cache=eager_cache()), gains=None)

    def test_loaders_that_accelerate_rebuilds_on_one_dataset_stay_apart(self):
        job = """
            import accelerate
            data = Slow(length=96)
            loaders = DataLoader(data, 2, shuffle=True), DataLoader(data, 4)
            for loader in accelerate.Accelerator().prepare(*loaders):
                train(loader)
        """
        self.same(job)
        said = run(script(job), answer()).said
        self.assertEqual(said.count("applying the settings"), 2, said)
