"""Keeps the result of the loading work that every epoch repeats."""
