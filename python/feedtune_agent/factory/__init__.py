"""Serves trials of a function that returns a loader."""
