"""Reads the files of a slow store ahead, through the fetcher in internal/task/fetcher."""
