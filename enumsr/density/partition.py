"""Cutting space into boxes that hold equally many points."""

from typing import NamedTuple

import numpy as np


class Partition(NamedTuple):
    """A k-d tree. Level k cuts each box at the median of variable k, modulo their number."""

    cuts: list[np.ndarray]

    @classmethod
    def of(cls, points: np.ndarray, levels: int) -> "Partition":
        """Return 2**levels boxes that share the points equally."""
        cuts, boxes = [], np.zeros(points.shape[1], np.intp)
        orders = np.argsort(points, axis=1, kind="stable")
        for level in range(levels):
            values, order = points[level % len(points)], orders[level % len(points)]
            ordered = values[order[np.argsort(boxes[order].astype(np.int16), kind="stable")]]
            counts = np.bincount(boxes, minlength=2**level)
            middles = (np.cumsum(counts) - (counts + 1) // 2).clip(1, len(values) - 1)
            cuts.append((ordered[middles - 1] + ordered[middles]) / 2)
            boxes = 2 * boxes + (values > cuts[-1][boxes])
        return cls(cuts)

    def locate(self, points: np.ndarray) -> np.ndarray:
        """Return the number of each point's box."""
        boxes = np.zeros(points.shape[1], np.intp)
        for level, cuts in enumerate(self.cuts):
            boxes = 2 * boxes + (points[level % len(points)] > cuts[boxes])
        return boxes
