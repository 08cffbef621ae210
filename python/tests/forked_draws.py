"""Seeded batches follow the seeds of the plain job."""

from .applying import JobTest, answer, run, script

DRAWING = "Slow(lambda i: (random.random(), np.random.rand(), torch.rand(1).item()), 24)"


def draws_of(before_epoch="pass", options="", workers=4):
    """Returns those of each of three epochs, for each generator."""
    job = f"""
        def seed(_):
            random.seed(7), np.random.seed(7), torch.manual_seed(7)
        loader = DataLoader({DRAWING}, 2, collate_fn=list, {options})
        for epoch in range(3):
            {before_epoch}
            print(list(zip(*itertools.chain(*loader))))
        """
    trace = run(script(job), answer(workers=workers))
    assert trace.validated > 12 and trace.said.count("--exact") == 1, trace
    return list(zip(*map(eval, trace.lines)))


def distinct(epochs):
    return len({draw for epoch in epochs for draw in epoch})


class DrawsTest(JobTest):
    def test_they_are_independent_and_do_not_depend_on_the_workers(self):
        for options in ("", "num_workers=2", "num_workers=1, persistent_workers=True"):
            draws = draws_of(options=options)
            self.assertEqual(list(map(distinct, draws)), [72] * 3, options)
            self.assertEqual(draws_of(options=options, workers=6), draws, options)

    def test_each_generator_follows_its_own_seed(self):
        self.assertEqual(list(map(distinct, draws_of("torch.manual_seed(0)"))), [72, 72, 24])
        first, second = (draws_of(f"epoch or np.random.seed({seed})") for seed in (1, 2))
        self.assertEqual([a == b for a, b in zip(first, second)], [True, False, True])

    def test_a_fixed_seed_stays_fixed(self):
        for draws in (draws_of("seed(0)"), draws_of(options="num_workers=1, worker_init_fn=seed")):
            self.assertEqual(list(map(distinct, draws)), [24] * 3)

    def test_ranks_with_one_seed_draw_alike(self):
        as_rank = "os.environ['RANK'] = '{}'".format
        self.assertEqual(draws_of(as_rank(0), workers=2), draws_of(as_rank(1), workers=5))

    def test_exact_keeps_the_plain_draws(self):
        job = f"train(DataLoader({DRAWING}, 2), 4)"
        self.same(job, answer(exact=True), gains=False, says="draws random numbers")
        self.same("train(DataLoader(Slow(), 2, shuffle=True), 2)", answer(exact=True))

    def test_threads_do_not_mix_up_the_seeds_of_samples(self):
        job = """
            def load(i):
                np.random.seed(i)
                time.sleep(0.001)
                return np.random.rand()
            train(DataLoader(Slow(load), 4))
            """
        self.same(job, answer(fetch_threads=4))
