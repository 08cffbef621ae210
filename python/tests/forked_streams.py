"""A stream is read ahead only against a pass that the job has read itself."""

from .applying import JobTest

STREAM = """
class Stream(IterableDataset):
    def __init__(self, load=lambda i: i, shards=lambda i: True):
        self.load, self.shards = load, shards
    def __iter__(self):
        info = get_worker_info()
        for i in range(26):
            if not info or self.shards(i % info.num_workers == info.id):
                time.sleep(0.002)
                yield self.load(i)
def sharded(**options):
    return DataLoader(Stream(shards=bool, **options), 4)
"""


class StreamTest(JobTest):
    def test_its_batches_and_their_number_stay_the_plain_ones(self):
        self.same(STREAM + "train(sharded(), 4)")
        self.same(STREAM + "train(DataLoader(Stream(), 4), 4)", gains=None)

    def test_shards_that_leave_samples_out_lose_nothing(self):
        job = "train(DataLoader(Stream(shards=lambda own: own and get_worker_info().id), 4), 3)"
        self.same(STREAM + job, gains=False, says="leave samples out")

    def test_a_change_within_a_pass_counts_from_the_next_sample(self):
        job = """
scale = [1]
loader = sharded(load=lambda i: i * scale[0])
for step, batch in enumerate(itertools.chain(loader, loader, loader)):
    scale[0] += step == 9
    print(batch)
"""
        self.assertGreater(self.same(STREAM + job, gains=None, says="changes scale").validated, 0)

    def test_one_that_consumes_its_source_is_read_once(self):
        job = """
loader = sharded(load=lambda i: os.remove(f"record{i}") or i)
for _ in range(3):
    [open(f"record{i}", "w").close() for i in range(26)]
    train(loader)
"""
        self.same(STREAM + job, gains=False, says="changes a file")

    def test_its_own_workers_stay(self):
        job = "train(DataLoader(Stream(shards=bool), 4, num_workers=2), 2)"
        self.same(STREAM + job, gains=False, says="set num_workers=4 in the script yourself")
