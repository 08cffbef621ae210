class Items:
    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        print("a worker prints")
        return index
