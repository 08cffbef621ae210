"""Prints what a cached sample costs in time and in the index, for ten times as many as before."""

from .applying import answer, eager_cache, run, script

JOB = """
from feedtune_agent.cache import space
class Data:
    def __len__(self):
        return %d
    def __getitem__(self, i):
        return bytes(64) + b"%%d" %% i
loader = DataLoader(Data(), 256, True, collate_fn=list)
for epoch in range(4):
    began = time.process_time()
    for batch in loader:
        pass
micros, store = 1e6 * (time.process_time() - began), space.present.store
print(micros / len(Data()), 512 * os.fstat(store.files[0]).st_blocks / len(Data()))
"""


def prepare():
    answer(cache=eager_cache(), workers=0)()


for count in (20_000, 200_000):
    trace = run(script(JOB % count), prepare)
    micros, size = map(float, trace.lines[-1].split())
    print(f"{count} samples: {micros:.1f} us for a hit, and {size:.0f} bytes of index for an entry")
