"""What a job gets under `feedtune run --live`, against what it gets alone."""

import contextlib
import json
import multiprocessing
import os
import random
import signal
import socket
import tempfile
import threading
import unittest
from unittest import mock

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from feedtune_agent.live import crew, listener, loader, meter, side_check, steering
from feedtune_agent.live.descriptors import open_files
from feedtune_agent.live.tasks import Loaded

from .applying import applier

crew.forgive_deaths()
LENGTH = 96


class Tuner:
    """Stands in for the link. `plan` gives the workers to have before each batch, or None."""

    def __init__(self, plan):
        self.plan, self.events, self.is_open, self.batches = plan, [], True, 0

    def send(self, event):
        self.events.append(event)

    def commands(self, seconds=0):
        self.batches += 1
        workers = self.plan(self.batches)
        if workers is not None:
            settings = {"workers": workers, "prefetch": 1 + self.batches % 3 if workers else 2}
            settings["added"] = {}
            fallback, in_turn = {"workers": 1, "prefetch": 2, "added": {}}, self.batches % 5 == 0
            yield {"op": "change", "settings": settings, "fallback": fallback, "in_turn": in_turn}

    def said(self, kind, field):
        return [event[field] for event in self.events if event["event"] == kind]


@contextlib.contextmanager
def live(plan, ready_seconds=2):
    tuner, hook = Tuner(plan), {"answers": [], "loader": ""}
    applier.__class__ = listener.LiveListener
    try:
        with (
            mock.patch.dict(vars(applier), vars(listener.LiveListener(hook))),
            mock.patch.object(steering, "Link", lambda _: tuner),
            mock.patch.object(loader, "PAUSE_FACTOR", 0),
            mock.patch("feedtune_agent.live.epoch.READY_SECONDS", ready_seconds),
        ):
            yield tuner
    finally:
        applier.__class__ = listener.Applier


class Numbers:
    def __init__(self, noisy=False):
        self.noisy, self.scale = noisy, 1

    def __len__(self):
        return LENGTH

    def __getitem__(self, index):
        draws = [random.random(), np.random.random(), torch.rand(1).item()] if self.noisy else [0]
        return np.float32([self.scale * index, *draws] * 20_000)  # too long for one write to a pipe


def train(data, each_step=lambda data, step: None, epochs=2, kind=DataLoader, **options):
    torch.manual_seed(0)
    batches = kind(data, **{"batch_size": 4, "shuffle": True, **options})
    model, seen = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(2, 1)), []
    optimizer = torch.optim.SGD(model.parameters(), 1e-5)
    for _ in range(epochs):
        for batch in batches:
            seen.append(batch[:, :4].tolist())
            optimizer.zero_grad()
            model(batch[:, :2]).square().mean().backward()
            optimizer.step()
            each_step(data, len(seen))
    return seen, [p.tolist() for p in model.parameters()]


def kill_a_chosen_worker(chance):
    pids = [pid for pid, workers in crew._by_pid.items() if workers.is_chosen]
    alive = {child.pid for child in multiprocessing.active_children()}.intersection(pids)
    if alive:
        with contextlib.suppress(ProcessLookupError):
            os.kill(chance.choice(sorted(alive)), signal.SIGKILL)


class Endless(DataLoader):
    """It keeps one iterator for all its epochs."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.once = self.batch_sampler
        vars(self)["batch_sampler"] = Again(self.once)
        self.iterator = super().__iter__()

    def __len__(self):
        return len(self.once)

    def __iter__(self):
        return (next(self.iterator) for _ in range(len(self)))


class Again:
    def __init__(self, sampler):
        self.sampler = sampler

    def __iter__(self):
        while True:
            yield from self.sampler


OWN_SETTINGS = [
    {"num_workers": 0},
    {"num_workers": 2},
    {"num_workers": 2, "persistent_workers": True},
    {"num_workers": 0, "kind": Endless},
    {"num_workers": 2, "kind": Endless},
]


def disturbed(seed, noisy, own):
    chance = random.Random(seed)

    def plan(_):
        return chance.randrange(4) if chance.random() < 0.15 else None

    def each_step(*_):
        if chance.random() < 0.1:
            kill_a_chosen_worker(chance)

    with live(plan, ready_seconds=2 * (seed % 2)) as tuner:
        return train(Numbers(noisy), each_step, **own), tuner


class LiveTest(unittest.TestCase):
    def test_no_change_and_no_death_alters_the_order_or_the_weights(self):
        counts, deaths = set(), 0
        for seed in range(int(os.environ.get("LIVE_SEEDS", len(OWN_SETTINGS)))):
            own = OWN_SETTINGS[seed % len(OWN_SETTINGS)]
            result, tuner = disturbed(seed, False, own)
            self.assertEqual(result, train(Numbers(), **own), (seed, own))
            counts.update(settings["workers"] for settings in tuner.said("report", "settings"))
            deaths += len(tuner.said("lost", "cause"))
        self.assertEqual(counts, {0, 1, 2, 3})
        self.assertGreater(deaths, 2)

    def test_draws_follow_only_the_seed_the_epoch_and_the_position(self):
        for own in OWN_SETTINGS[::2]:
            with live(lambda _: None):
                undisturbed = train(Numbers(noisy=True), **own)
            self.assertEqual(disturbed(7, True, own)[0], undisturbed, own)
            draws = [draw for batch in undisturbed[0] for row in batch for draw in row[1:]]
            self.assertGreater(len(set(draws)), 0.99 * 2 * 3 * LENGTH)

    def test_a_change_that_workers_would_hide_or_show_is_not_missed(self):
        def scale(data, step):
            data.scale = 1 + step // 10

        for own in OWN_SETTINGS[:3]:
            with live(lambda batch: {3: 1, 15: 3}.get(batch)) as tuner:
                result = train(Numbers(), scale, **own)
            self.assertEqual(result, train(Numbers(), scale, **own), own)
            restarts_anyway = own == {"num_workers": 2}
            self.assertEqual(
                "dataset.scale" in str(tuner.said("kept", "reason")), not restarts_anyway
            )

    def test_what_loading_changes_is_told_from_what_the_loop_changes(self):
        class Noting(Numbers):
            def __getitem__(self, index):
                self.latest = index
                return super().__getitem__(index)

        def scale_while_they_start(data, step):
            data.scale = 1 + (step > 2)

        for each_step, reasons in ((lambda *_: None, 0), (scale_while_they_start, 1)):
            with live(lambda batch: {2: 3}.get(batch), ready_seconds=0) as tuner:
                result = train(Noting(), each_step)
            self.assertEqual(result, train(Noting(), each_step))
            self.assertEqual(len(tuner.said("kept", "reason")), reasons)

    def test_the_time_between_passes_of_an_endless_loader_is_not_its_step(self):
        now = [0]

        def pause_after_each_pass(_, step):
            now[0] += 1 if step % (LENGTH // 4) else 1000

        clock = mock.Mock(perf_counter=lambda: now[0], process_time=lambda: 0)
        with live(lambda _: None) as tuner, mock.patch.object(meter, "time", clock):
            train(Numbers(), pause_after_each_pass, kind=Endless)
        self.assertEqual(max(tuner.said("report", "seconds")), 1)

    def test_only_the_wait_until_a_batch_is_ready_counts_as_starving(self):
        reports, clock = [], mock.Mock(process_time=lambda: 0)
        with mock.patch.object(meter, "time", clock):
            clock.perf_counter.return_value = 0
            batches = meter.Meter(reports.append)
            for asked, ready, delivered in ((10, 5, 12), (20, 23, 25)):
                clock.perf_counter.return_value = asked
                batches.asked()
                clock.perf_counter.return_value = delivered
                batches.delivered(
                    {"workers": 1, "prefetch": 2}, Loaded(None, 1, (0, 0, 0), ready), 1
                )
        self.assertEqual([(r["wait"], r["long_wait"]) for r in reports], [(2, 0), (5, 3)])

    def test_the_jobs_own_error_reaches_it_and_one_of_our_workers_does_not(self):
        class Faulty(Numbers):
            def __getitem__(self, index):
                if index == 40 or (index == 80 and get_worker_info()):
                    raise KeyError(index)
                return index

        with live(lambda batch: {3: 2, 50: 3}.get(batch)) as tuner:
            batches, seen = iter(DataLoader(Faulty())), []
            for _ in range(LENGTH):
                try:
                    seen.append(next(batches).item())
                except KeyError as error:
                    seen.append(error.args)
        self.assertEqual(seen, [*range(40), (40,), *range(41, LENGTH)])
        self.assertEqual(tuner.said("lost", "cause"), ["", "raised KeyError"])

    def test_the_samplers_error_reaches_the_job(self):
        def indices():
            yield from range(20)
            raise OSError("no index")

        with live(lambda batch: {3: 2}.get(batch)), self.assertRaisesRegex(OSError, "no index"):
            list(DataLoader(range(LENGTH), sampler=indices()))

    def test_the_death_of_one_of_the_jobs_own_workers_is_its_error(self):
        class Deadly(Numbers):
            def __getitem__(self, index):
                return os._exit(3) if index == 10 else index

        with live(lambda _: None), self.assertRaisesRegex(RuntimeError, "exited unexpectedly"):
            # A tensor of a worker that has just died would raise another error first.
            list(DataLoader(Deadly(), num_workers=1, collate_fn=list))

    def test_a_stream_changes_between_passes_and_survives_a_death(self):
        self.check_that_a_stream_survives(lambda: kill_a_chosen_worker(random))

    def test_a_death_may_first_show_as_a_broken_handover(self):
        def break_off(_):
            patch.stop()
            threading.Timer(0.05, kill_a_chosen_worker, [random]).start()
            raise ConnectionResetError

        iterator = torch.utils.data.dataloader._MultiProcessingDataLoaderIter
        patch = mock.patch.object(iterator, "_next_data", break_off)
        self.check_that_a_stream_survives(patch.start)

    def check_that_a_stream_survives(self, kill):
        class Stream(IterableDataset):
            def __iter__(self):
                info = get_worker_info()
                workers = info.num_workers if info else 0
                return ((n, workers) for n in range(info.id if info else 0, LENGTH, workers or 1))

        passes = []
        with live(lambda batch: {3: 2}.get(batch)) as tuner:
            batches = DataLoader(Stream(), batch_size=4)
            for _ in range(3):
                passes.append(([], set()))
                for numbers, workers in batches:
                    passes[-1][0].extend(numbers.tolist())
                    passes[-1][1].update(workers.tolist())
                    if len(passes) == 2 and len(passes[-1][0]) == 20:
                        kill()
        self.assertEqual([workers for _, workers in passes], [{0}, {2}, {1}])
        self.assertEqual([sorted(numbers) for numbers, _ in passes], [[*range(LENGTH)]] * 3)
        self.assertEqual(tuner.said("lost", "cause"), ["died"])

    def test_new_workers_start_a_few_at_a_time(self):
        counts = []
        crew._by_pid.clear()
        with live(lambda batch: {2: 3}.get(batch), ready_seconds=0):
            for _ in DataLoader(range(8)):
                counts.append(len(crew._by_pid))
        self.assertEqual(counts[:6], [0, 0, 1, 2, 3, 3])

    def test_a_loop_that_breaks_off_leaves_no_worker(self):
        before = set(multiprocessing.active_children())
        with live(lambda batch: {2: 3}.get(batch)):
            for step, _ in enumerate(DataLoader(range(LENGTH), num_workers=1)):
                if step == 10:
                    break
        for child in set(multiprocessing.active_children()) - before:
            child.join(10)
            self.assertFalse(child.is_alive())


class Records:
    def __init__(self, path, opens_early):
        self.path, self.file = path, open(path, "rb", 0) if opens_early else None  # noqa: SIM115

    def __len__(self):
        return LENGTH

    def __getitem__(self, index):
        self.file = self.file or open(self.path, "rb", 0)  # noqa: SIM115
        self.file.seek(index)
        return self.file.read(1)[0]


class SideCheckTest(unittest.TestCase):
    def faults_of(self, batches):
        shared = set(open_files())
        next(iter(batches))
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with ours, theirs:
            own, tried = {"workers": 0, "prefetch": 2}, {"workers": 2, "prefetch": 2, "added": {}}
            command = side_check.command_for(own, {"settings": tried, "knob": "", "seconds": 60})
            side_check.SideCheck(batches, command, theirs.fileno(), shared)
            result = json.loads(ours.recv(1 << 16))
        self.assertEqual(result["unchecked"], "")
        return result["faults"]

    def test_a_file_is_shared_only_if_the_jobs_own_workers_would_share_it(self):
        with tempfile.NamedTemporaryFile() as file:
            file.write(bytes(range(LENGTH)))
            file.flush()
            for opens_early, faults in ((True, ["shared_state"]), (False, [])):
                data = Records(file.name, opens_early)
                self.assertEqual(self.faults_of(DataLoader(data, batch_size=4)), faults)
                self.assertEqual(data.file.tell(), 4)
                data.file.close()

    def test_a_sampler_that_draws_as_it_goes_is_named(self):
        class Episodes:
            def __iter__(self):
                return (random.sample(range(LENGTH), 4) for _ in range(50))

        batches = DataLoader(range(LENGTH), batch_sampler=Episodes())
        self.assertEqual(self.faults_of(batches), ["sampler_draws"])
