from .data import BATCH


def make():
    return [BATCH] * 1000
