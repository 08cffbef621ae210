"""The job's signals, pipes, locks, descriptors and memory stay its own."""

from unittest import mock

from feedtune_agent.apply import headroom, speculator

from .applying import JobTest, answer, run, script


def with_patch(*patch):
    return lambda: (answer()(), mock.patch.object(*patch).start())


class ProcessTest(JobTest):
    def test_workers_hold_none_of_its_pipes_or_locks(self):
        self.same("""
            import fcntl
            reader = subprocess.Popen("cat", stdin=subprocess.PIPE)
            lock = open("spare")
            fcntl.flock(lock, fcntl.LOCK_EX)
            batches = iter(DataLoader(Slow(), 2))
            train(itertools.islice(batches, 12))
            reader.stdin.close(), lock.close()
            fcntl.flock(lock := open("spare"), fcntl.LOCK_EX | fcntl.LOCK_NB)
            print(reader.wait(10))
            """)

    def test_what_it_has_buffered_is_written_once(self):
        self.same("""
            log = open("log", "w+")
            log.write("before\\n")
            train(DataLoader(Slow(lambda i: i + log.closed), 2))
            log.close()
            """)

    def test_batches_that_it_keeps_take_no_descriptors(self):
        self.same("""
            import resource
            resource.setrlimit(resource.RLIMIT_NOFILE, (300, 300))
            kept = list(DataLoader(Slow(lambda i: torch.full((70_000,), i), 320)))
            print([int(batch.sum()) for batch in kept])
            """)

    def test_it_gets_no_workers_near_a_limit(self):
        job = "train(DataLoader(Slow(), 2))"
        limit = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (24, 24)); "
        self.same(limit + job, gains=False, says="near its limit on open files")
        # A fork can come to copy all that the job has.
        free = headroom.private_bytes() // 2
        full = with_patch(headroom, "_limits", lambda: [(free, 0)])
        self.same(job, full, False, "too little memory")

    def test_it_gets_no_workers_where_a_fork_would_harm_it(self):
        job = "train(DataLoader(Slow(), 2))"
        handler = "signal.signal(signal.SIGCHLD, lambda *_: print('a child has ended')); "
        self.same(handler + job, gains=False, says="handles SIGCHLD")
        fabric = "import mmap; os.rename('data', 'libfabric.so'); f = open('libfabric.so', 'r+')"
        self.same(f"{fabric}; m = mmap.mmap(f.fileno(), 0); {job}", gains=False, says="FORK_SAFE")

    def test_a_slow_store_is_waited_for(self):
        short = with_patch(speculator, "STALL_SECONDS", 0.05)
        self.same("train(DataLoader(Slow(lambda i: time.sleep(i == 20) or i), 2))", short, None)

    def test_workers_that_hang_are_named(self):
        job = """
            from concurrent.futures import ThreadPoolExecutor
            class Pooled(Slow):
                def __getitem__(self, i):
                    return self.pool.submit(time.sleep, 0.03).result() or i
            Pooled.pool = ThreadPoolExecutor(1)
            Pooled(len)[0]
            train(DataLoader(Pooled(length=100)))
            """
        short = with_patch(speculator, "STALL_SECONDS", 0)
        self.same(job, short, gains=False, says="workers hang")

    def test_its_own_workers_death_is_its_error(self):
        data = "Slow(lambda i: i == 20 and os._exit(3))"
        job = f"list(DataLoader({data}, num_workers=1, collate_fn=list))"
        self.assertIn("exited unexpectedly", run(script(job), answer()).said)

    def test_no_process_or_descriptor_outlasts_a_loader(self):
        self.same(
            """
            before = len(os.listdir("/dev/fd"))
            for length in range(20, 30):
                train(itertools.islice(DataLoader(Slow(length=length)), 12))
            print(len(os.listdir("/dev/fd")) - before)
            """,
            gains=None,
        )

    def test_a_fork_of_it_may_exit_or_train(self):
        self.same("""
            batches = iter(DataLoader(Slow(), 2))
            train(itertools.islice(batches, 6))
            for rest in (batches, DataLoader(Slow(length=200), 2), []):
                sys.stdout.flush()
                if not (pid := os.fork()):
                    train(rest)
                    sys.exit(0)
                os.waitpid(pid, 0)
            train(batches)
            """)

    def test_a_checkpoint_of_its_loader_is_the_plain_one(self):
        self.same("""
            import pickle
            from torchdata.stateful_dataloader import StatefulDataLoader
            loader = StatefulDataLoader(Slow(), 2, shuffle=True)
            for batch in loader:
                print(batch, loader.state_dict())
            plain = DataLoader(range(9), 2)
            train(plain)
            print(pickle.dumps(plain).count(b"feedtune"))
            """)
