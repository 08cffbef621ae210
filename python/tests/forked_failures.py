"""An error in feedtune never reaches the job, and one from the job's handlers always does."""

import os
import random
import signal
import sys
import tempfile
from unittest import mock

from feedtune_agent import failsafe, source
from feedtune_agent.apply import (
    forecast,
    guard,
    isolation,
    own_workers,
    speculator,
    transport,
    worker,
)
from feedtune_agent.cache import entries, memo
from feedtune_agent.live import client, listener
from feedtune_agent.measure import payload

from .applying import JobTest, answer, eager_cache, run, script

JOBS = (
    "train(DataLoader(Slow(length=16), 2, shuffle=True), 2); next(iter(DataLoader(Slow())))",
    "train(DataLoader(Slow(length=16), 2, num_workers=1))",
    """
    class Stream(IterableDataset):
        def __iter__(self):
            info = get_worker_info()
            return iter(range(info.id if info else 0, 8, info.num_workers if info else 1))
    train(DataLoader(Stream(), 2), 3)
    """,
)
CACHED = """
train(DataLoader(Slow(length=8), 2), 3)
train(DataLoader(torch.arange(4), 2))
train(DataLoader(Slow(lambda i: np.loadtxt("config.py", str).size + random.random(), 6), 2), 2)
"""
# These only pass a call on to the guarded function.
WRAPPERS = ("safely", "_before_fork")
# These run the job's own objects, so an error in them means one that cannot be pickled or sized.
TAKEN_FOR_THE_JOBS = [
    function.__code__ for function in (transport.pack_indices, entries.entry_of, payload._add)
]
FALLS_BACK = r"warning: the job goes on with its own loaders, after an error in feedtune \(Zero"


class Tuner:
    """Stands in for the link."""

    is_open = True

    def __init__(self, hook):
        self.send = self.close = lambda *_: None

    def commands(self, seconds=0):
        yield {"op": "change", "settings": {"workers": 2, "prefetch": 2, "added": {}}}


def live():
    client.Link = Tuner
    hook = {"answers": [], "loader": "", "exact": False, "job": "", "cache": None}
    listener.install({**hook, "watches": False, "logs": False})


def on_calls(act):
    """Calls `act` with the code of each of the agent's functions and its caller's, in the job."""
    pid = os.getpid()

    def profile(frame, event, _):
        code, caller = frame.f_code, frame.f_back
        del frame  # with it, this function would pass for a signal handler
        if (
            event == "call"
            and code.co_filename.startswith(source.OUR_FOLDER)
            and os.getpid() == pid
        ):
            act(code, caller and caller.f_code)

    sys.setprofile(profile)


def place_of(code):
    return f"{code.co_filename}:{code.co_firstlineno}:{code.co_name}"


def is_guarded():
    return any(frame.f_code is failsafe.safely.__code__ for frame in list(source.stack())[4:])


def is_taken_for_the_jobs(code):
    codes = [frame.f_code for frame in source.stack()]
    if code is entries.entry_of.__code__ or entries._Packer.__init__.__code__ in codes:
        return False  # it has not touched the sample yet
    return any(caller in TAKEN_FOR_THE_JOBS for caller in codes[codes.index(code) :])


def places_in(job, prepare, is_wanted):
    with tempfile.NamedTemporaryFile("w+", 1) as log:

        def note(code, caller):
            if is_wanted(caller) and code.co_name not in ("<genexpr>", "__del__", *WRAPPERS):
                print(place_of(code), file=log)

        run(script(job), lambda: (prepare(), on_calls(note)))
        log.seek(0)
        return set(log.read().split())


class FailureTest(JobTest):
    @staticmethod
    def is_wanted(caller):
        """Each entry point is called through `safely`."""
        return caller in (failsafe.safely.__code__, *source.inner_code(memo.attempt.__code__))

    def test_a_failure_at_each_entry_point_costs_one_line(self):
        done = set()
        jobs = [(job, prepare) for job in JOBS for prepare in (answer(), live)]
        for job, prepare in [
            *jobs,
            (CACHED, lambda: answer(True, cache=eager_cache(), workers=0)()),
        ]:
            plain = run(script(job))
            for place in sorted(places_in(job, prepare, self.is_wanted) - done):

                def fail(code, caller, place=place):
                    if place_of(code) == place and self.is_wanted(caller):
                        os.write(2, b"" if is_taken_for_the_jobs(code) else b"injected\n")
                        raise ZeroDivisionError

                tuned = run(script(job), lambda p=prepare, f=fail: (p(), on_calls(f)))
                done.add(place)
                with self.subTest(place):
                    self.assertEqual(tuned[:2], plain[:2], tuned.said)
                    self.assertNotIn("Traceback", tuned.said)
                    self.assertEqual(tuned.said.count("warning"), tuned.said.count("injected"))
        self.assertGreater(len(done), 15)

    def test_a_failure_in_another_process_leaves_the_job_its_own_loader(self):
        for owner, name, job, says in (
            (isolation.Inherited, "_reopened", 0, ""),
            (isolation.Inherited, "separate", 0, ""),
            (guard.Guard, "_note", 0, ""),
            (worker.Worker, "_pack", 0, ""),
            (forecast, "_predict", 0, ""),
            (speculator.Speculator, "_valid_pool", 1, FALLS_BACK),
            (own_workers.OwnWorker, "__init__", 1, ""),
        ):
            broken = mock.patch.object(owner, name, lambda *_: 1 / 0)
            body = JOBS[job].replace("Slow(", "Slow(lambda i: os.stat('data').st_size + i, ")
            with self.subTest(name):
                self.same(body, lambda b=broken: (answer()(), b.start()), False, says)

    def test_a_failing_patch_breaks_no_import(self):
        def prepare():
            answer()()
            sys.modules["feedtune_agent.patching"].after_import("config", lambda _: 1 / 0)

        self.same("import config\n" + JOBS[0], prepare, False, FALLS_BACK)

    def test_a_handlers_exception_reaches_the_job_from_any_point(self):
        job = """
            def preempt(*_):
                raise {}
            signal.signal(signal.SIGUSR1, preempt)
            try:
                train(DataLoader(Slow(length=16), 2, shuffle=True))
                for _ in range(3):
                    next(iter(DataLoader(Slow())))
                print("started", list(DataLoader([1])))
            except BaseException as error:
                print("caught", repr(error))
            """
        errors = "KeyboardInterrupt()", "OSError('no time')", "RuntimeError()", "SystemExit(1)"
        places = sorted(places_in(job.format(0), live, lambda _: True))
        count = int(os.environ.get("INTERRUPTED_JOBS", "24"))
        for number, place in enumerate(random.Random(0).sample(places, min(count, len(places)))):

            def interrupt(code, _, place=place):
                if place_of(code) == place and callable(signal.getsignal(signal.SIGUSR1)):
                    sys.setprofile(None)
                    os.write(2, b"interrupted\n")
                    signal.raise_signal(signal.SIGUSR1)

            error = errors[number % len(errors)]
            tuned = run(script(job.format(error)), lambda i=interrupt: (live(), on_calls(i)))
            with self.subTest(place, error=error):
                if "interrupted" in tuned.said and "exiting" not in tuned.said:
                    self.assertEqual(tuned.lines[-1], f"caught {error}", tuned.said)
