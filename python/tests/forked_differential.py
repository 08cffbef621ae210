"""Generated jobs under feedtune, against what each does alone."""

import os
import unittest
from unittest import mock

from feedtune_agent.apply import files, guard, passes, snapshot

from .differential.comparing import compare
from .differential.places import PLACES

SEEDS = range(int(os.environ.get("DIFFERENTIAL_JOBS", "160")))
# Nothing in this job keeps workers from loading its batches.
SOUND = {
    **dict.fromkeys(("effect", "draw", "loop", "signal", "start", "sharing", "writer", "entropy")),
    **{"workers": 0, "dataset": "Indexed", "sampler": "shuffled", "period": 7},
    **{"sample": "tuple", "collate": "stack", "place": "attribute"},
}


def without(owner, name, stub):
    return mock.patch.object(owner, name, stub).start


def trusting(self, iterator, position, indices, real=passes.Pass._forecast_from):
    return self._forecast or real(self, iterator, position, indices)


class DifferentialTest(unittest.TestCase):
    def test_each_job_is_the_plain_one(self):
        batches = validated = 0
        for seed in SEEDS:
            difference, trace = compare(seed)
            batches, validated = batches + trace.batches, validated + trace.validated
            with self.subTest(seed):
                self.assertFalse(difference, difference)
        self.assertGreater(validated, batches / 8)

    def test_a_change_by_the_loop_is_seen_in_each_place(self):
        unread = set()
        for first, place in enumerate(PLACES):
            # The forced changes of one seed may leave workers no batch at all.
            for seed in range(first, first + 3):
                difference, trace = compare(seed, **{**SOUND, "place": place, "writer": "loop"})
                with self.subTest(place):
                    self.assertFalse(difference, difference)
                if trace.validated:
                    break
            else:
                unread.add(place)
        # A worker may not use the job's connections, nor read on from its position in a file.
        self.assertLessEqual(unread, {"connection", "database", "file position"})

    def test_it_finds_a_safeguard_that_is_missing(self):
        for removal, features in (
            (without(snapshot.Snapshot, "change", lambda _: ""), {"writer": "loop"}),
            (without(files, "first_changed", lambda *_: None), {"writer": "loop", "place": "file"}),
            (without(passes.Pass, "_forecast_from", trusting), {"sampler": "steered"}),
            (without(guard.seccomp, "install", lambda *_: None), {"effect": "log"}),
        ):
            found = (compare(seed, removal, **{**SOUND, **features})[0] for seed in range(5))
            self.assertTrue(any(found), features)
