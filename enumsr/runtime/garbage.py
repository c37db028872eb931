"""The garbage collector's settings, for the processes that are enumsr's alone."""

import gc

_THRESHOLDS = (30_000, 20, 100)


def collect_garbage_rarely() -> None:
    """Speed up searches in this whole process: their many trees hold no cycles to look for."""
    gc.set_threshold(*_THRESHOLDS)
