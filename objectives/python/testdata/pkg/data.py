BATCH = [1, 2, 3]
