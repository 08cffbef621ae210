import unittest
from unittest import mock

from feedtune_agent.apply.advice import Outcome
from feedtune_agent.live import meter

SETTINGS = {"workers": 1, "prefetch": 2, "added": {}}


class MeterTest(unittest.TestCase):
    def setUp(self):
        self.now, self.reports = 0, []
        clock = mock.Mock(perf_counter=lambda: self.now, process_time=lambda: 0)
        patch = mock.patch.object(meter, "time", clock)
        patch.start()
        self.addCleanup(patch.stop)
        self.meter = meter.Meter(self.reports.append)

    def batch(self, asked, ready, delivered):
        self.now = asked
        self.meter.asked()
        self.now = delivered
        self.meter.delivered(Outcome(SETTINGS, ready_at=ready), samples=1, is_first=False)

    def test_only_the_wait_until_a_batch_is_ready_counts_as_starving(self):
        self.batch(asked=10, ready=5, delivered=12)
        self.batch(asked=20, ready=23, delivered=25)
        self.assertEqual([(r["wait"], r["long_wait"]) for r in self.reports], [(2, 0), (5, 3)])

    def test_the_time_between_passes_is_not_the_step(self):
        self.batch(asked=0, ready=1, delivered=1)
        self.now = 1000
        self.meter.begin_epoch()
        self.batch(asked=1000, ready=1001, delivered=1001)
        self.assertEqual([report["seconds"] for report in self.reports], [1, 1])
