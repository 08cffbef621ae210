import sys

from .comparing import compare

first, count = map(int, sys.argv[1:])
differing = batches = validated = 0
for seed in range(first, first + count):
    difference, trace = compare(seed)
    batches, validated = batches + trace.batches, validated + trace.validated
    if difference:
        differing += 1
        print(difference, flush=True)
print(f"{differing} of {count} jobs differed; workers loaded {validated} of {batches} batches")
sys.exit(bool(differing))
