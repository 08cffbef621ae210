from .applying import JobTest, answer

LASTING = answer(workers=2, persistent_workers=True)
GIVES_UP = "goes on starting its workers for each pass, since "


class ShortPassTest(JobTest):
    def test_lasting_workers_give_the_batches_and_the_draws_of_fresh_ones(self):
        for arguments in ("shuffle=True", "generator=torch.Generator(), shuffle=True", ""):
            body = f"""
            data = Slow(lambda i: (i, torch.initial_seed() % 1000), 11)
            train(DataLoader(data, 4, num_workers=2, {arguments}), 12)
            """
            self.same(body, LASTING)

    def test_a_longer_pass_is_served_only_if_its_sampler_cannot_tell(self):
        body = "train(DataLoader(Slow(), 4, shuffle=True, num_workers=2, generator={}), 8)"
        self.same(body.format(None), LASTING)
        self.same(body.format("torch.Generator()"), LASTING, gains=False)

    def test_a_file_that_changes_within_a_pass_is_read_again(self):
        body = """
        from pathlib import Path
        time.sleep(0.05)  # a file that has only just been written cannot be validated
        data = Slow(lambda i: Path("data").read_text()[:2] if i > 40 else "")
        loader = DataLoader(data, 4, num_workers=2)
        for epoch in range(4):
            for step, batch in enumerate(loader):
                print(batch)
                if (epoch, step) == (2, 1):
                    Path("data").write_text("changed")
        """
        self.same(body, LASTING, gains=None, says=GIVES_UP + ".*data changes")

    def test_an_answer_without_workers_gets_them_too(self):
        self.same("train(DataLoader(Slow(length=3), None, num_workers=2), 12)", answer(workers=0))

    def test_a_change_between_passes_is_seen_and_one_within_a_pass_is_not(self):
        body = """
        data = Slow(lambda i: i * data.scale, 8)
        data.scale = 1
        for epoch in range(16):
            for batch in loader if epoch else (loader := DataLoader(data, 4, num_workers=2)):
                print(batch)
                data.scale += epoch % 4 == 3
        """
        self.same(body, LASTING)

    def test_a_pass_that_fails_goes_to_the_jobs_workers(self):
        for load, says in {
            "random.random()": "loading draws",
            "get_worker_info().id": "its dataset asks which worker",
            "os.path.exists('go') and open(f'log{i}', 'a').write('x')": "loading ",
        }.items():
            body = f"""
            loader = DataLoader(Slow(lambda i: {load}, 8), 4, shuffle=True, num_workers=2)
            train(loader, 2)
            open("go", "w").close()
            train(loader, 4)
            """
            self.same(body, LASTING, gains=False, says=GIVES_UP + says)

    def test_a_sampler_may_be_longer_than_it_says(self):
        body = """
        class Sampler(list):
            def __len__(self):
                return 2
        sampler = Sampler([[i] for i in range(9)])
        train(DataLoader(Slow(), batch_sampler=sampler, num_workers=2), 3)
        """
        self.same(body, LASTING, gains=False, says=GIVES_UP)

    def test_an_error_is_the_jobs_own(self):
        body = """
        loader = DataLoader(Slow(lambda i: 1 // (i - 5), 8), 4, num_workers=2)
        for _ in range(3):
            try:
                train(loader)
            except ZeroDivisionError:
                print("caught")
        """
        self.same(body, LASTING, gains=False, says=GIVES_UP)
