import sys
import unittest
from unittest import mock

from feedtune_agent.apply.advice import Outcome
from feedtune_agent.live import device, meter

SETTINGS = {"workers": 1, "prefetch": 2, "added": {}}


class MeterTest(unittest.TestCase):
    def setUp(self):
        self.now, self.reports = 0, []
        clock = mock.Mock(perf_counter=lambda: self.now, process_time=lambda: 0)
        patch = mock.patch.object(meter, "time", clock)
        patch.start()
        self.addCleanup(patch.stop)
        self.meter = meter.Meter(self.reports.append)

    def total(self, key):
        self.meter.flush()
        return round(sum(report[key] for report in self.reports), 6)

    def batch(self, asked, ready, delivered, of=None):
        self.now = asked
        (of or self.meter).asked()
        self.now = delivered
        (of or self.meter).delivered(Outcome(SETTINGS, ready_at=ready), samples=1)

    def test_only_the_wait_until_a_batch_is_ready_counts_as_starving(self):
        self.batch(asked=0, ready=1, delivered=1)
        self.batch(asked=10, ready=5, delivered=12)
        self.batch(asked=20, ready=23, delivered=25)
        self.assertEqual(
            [(r["wait"], r["long_wait"]) for r in self.reports], [(1, 0), (2, 0), (5, 3)]
        )

    def test_the_time_between_passes_is_not_the_step(self):
        for start in (0, 1000):
            self.now = start
            self.meter.begin_pass(2)
            self.batch(start, start + 1, start + 1)
            self.batch(start + 2, start, start + 2)
            self.meter.end_pass()
        self.assertEqual(self.total("seconds"), 4)

    def test_starting_and_stopping_workers_is_waiting(self):
        self.now = 3
        self.meter.begin_pass(2)
        self.meter.started(began=0)
        self.batch(asked=3, ready=4, delivered=4)
        self.batch(asked=5, ready=4, delivered=5)
        self.now = 6
        self.meter.asked()
        self.now = 8
        self.meter.end_pass()
        self.meter.begin_pass(2)
        self.batch(asked=8, ready=8, delivered=8)
        self.assertEqual([self.total(key) for key in ("seconds", "wait", "starting")], [8, 6, 6])

    def test_the_wait_for_another_loader_is_told_from_the_step(self):
        other = meter.Meter(lambda report: None)
        self.meter.begin_pass(100)
        for start in (0, 10, 20):
            self.batch(start, start + 3, start + 3)
            self.batch(start + 3, start + 8, start + 8, of=other)
        self.assertEqual([self.total(key) for key in ("seconds", "wait", "others")], [23, 9, 10])

    def test_a_wait_during_which_the_device_works_is_part_of_the_step(self):
        test = self

        class Event:
            """The device has work queued until 7 s."""

            def __init__(self, enable_timing):
                self.at = max(7, test.now)

            def query(self):
                return test.now >= self.at

            def elapsed_time(self, later):
                return 1000 * (later.at - self.at)

        cuda = mock.Mock(Event=Event, is_current_stream_capturing=lambda: False)
        cuda.current_stream.return_value.record_event = lambda event: event
        in_use = mock.patch.object(device, "devices_in_use", lambda: [0])
        with mock.patch.dict(sys.modules, {"torch.cuda": cuda}), in_use:
            self.batch(asked=0, ready=10, delivered=10)
        self.assertEqual([self.total("seconds"), self.total("wait")], [10, 3])
