import unittest
from unittest import mock

from feedtune_agent import timer

MS = 1_000_000


class TimerTest(unittest.TestCase):
    def start(self, has_step=True, sleep_ns=0, every_row=False):
        self.now, self.rows = MS, []
        self.enterContext(mock.patch.object(timer, "clock", lambda: self.now))
        self.enterContext(mock.patch.object(timer.time, "sleep", self.oversleep))
        self.timer = timer.BatchTimer(self.rows.append, has_step, sleep_ns, every_row)

    def oversleep(self, seconds):
        self.now += round(seconds * 1e9) + MS

    def batch(self, wait, step, during=lambda: None):
        self.now += wait
        self.timer.arrived()
        self.timer.hand_over(8)
        self.now += step
        during()
        self.timer.done()

    def validate(self):
        self.timer.pause()
        self.now += 900 * MS

    def save(self):
        self.timer.wrote = True

    def test_validation_and_saving_are_left_out(self):
        self.start()
        self.batch(3 * MS, 7 * MS)
        self.batch(3 * MS, 7 * MS, self.validate)
        self.batch(3 * MS, 500 * MS, self.save)
        self.batch(3 * MS, 500 * MS)
        self.assertEqual(self.rows, [(end * MS, 3 * MS, 8, 0) for end in (10, 20, 30, 533)])

    def test_a_pause_after_the_data_ran_out_is_no_wait(self):
        self.start()
        self.batch(3 * MS, 7 * MS)
        self.validate()
        self.timer.done()
        self.timer.new_epoch = True
        self.batch(3 * MS, 7 * MS)
        self.assertEqual(self.rows[1:], [(20 * MS, 3 * MS, 8, 1)])

    def test_without_a_step_all_the_time_is_waiting(self):
        self.start(has_step=False)
        for _ in range(3):
            self.batch(3 * MS, MS)
        self.assertEqual(sum(row[1] for row in self.rows), self.rows[-1][0])

    def test_an_emulated_step_makes_up_for_oversleeping(self):
        self.start(has_step=False, sleep_ns=10 * MS)
        for _ in range(100):
            self.batch(0, 0)
        self.assertEqual(self.rows[-1][0], 1001 * MS)

    def test_fast_batches_share_rows_unless_ranks_pair_them(self):
        for every_row, rows in ((True, 4049), (False, timer.EXACT_ROWS + 1 + 10)):
            self.start(every_row=every_row)
            for _ in range(4049):
                self.batch(1000, 0)
            self.assertEqual((len(self.rows), sum(row[2] for row in self.rows)), (rows, 8 * 4049))
