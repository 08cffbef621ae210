"""What validation cannot read, the audit finds."""

import time
from unittest import mock

from feedtune_agent.apply import advice, backoff, speculator, tuning

from .applying import JobTest, answer, run, script

# NumPy keeps this number where no object of the dataset shows it.
NATIVE = """
    def hidden(i):
        return i + np.get_printoptions()["precision"]
    """


class AuditTest(JobTest):
    def test_a_mismatch_ends_the_tuning_and_names_its_step(self):
        job = """
            for step, batch in enumerate(DataLoader(Slow(hidden, 400), 2)):
                np.set_printoptions(precision=4 + (step >= 10))
                print(batch.tolist())
            """

        def audit_each_batch():
            """A busy machine would otherwise put the next audit off, or end the late workers."""
            tuning.AUDIT_SHARE, speculator.LEAST_PATIENCE = float("inf"), 10
            backoff.Backoff.has_paid = lambda _: True
            answer()()

        tuned = run(script(NATIVE + job.replace(" " * 12, " " * 4)), audit_each_batch)
        self.assertRegex(tuned.said, r"warning: .* is no longer tuned, .* at step \d+")
        self.assertEqual(tuned.lines[-1], "[403, 404]")

    def test_no_batch_is_delivered_before_the_first_audit(self):
        job = "train(DataLoader(Slow(lambda i: os.getppid() == PARENT), 2))"
        self.same(f"PARENT = os.getppid(); {job}", gains=False, says="differed from the job's own")

    def test_a_clock_or_fresh_entropy_is_no_mismatch(self):
        self.same("""
            data = Slow(lambda i: (i, time.time(), np.random.default_rng().random()))
            train(batch[0] for batch in DataLoader(data, 2))
            """)

    def test_sums_keep_their_rounding(self):
        self.same("""
            torch.set_num_threads(2)
            values = torch.rand(1 << 18)
            train(batch.tolist() for batch in DataLoader(Slow(lambda i: (values * i).sum()), 2))
            """)

    def test_audits_take_one_percent_of_the_time(self):
        now, settings = [0.0], {"workers": 2, "prefetch": 2, "added": {}}
        tuned, spent = tuning.Tuning(None, settings, settings, False), 0
        with mock.patch.object(time, "monotonic", lambda: now[0]):
            for step in range(100_000):
                is_audited = not step or tuned.takes_audit()
                now[0], spent = now[0] + 0.02 + 0.3 * is_audited, spent + 0.3 * is_audited
                outcome = advice.Outcome(settings, audit=0.3 if is_audited else None)
                tuned.note(outcome, tuning.LoaderState(False))
        self.assertTrue(0.009 < spent / now[0] < 0.0101, spent / now[0])
