"""The 4-connected components of a set of pixels, by union-find over its runs."""

from __future__ import annotations

import re
import sys

_RUN = b"\x01\x01*"  # a literal first byte lets the search skip zeros quickly
_SENTINEL_RUN = (sys.maxsize, sys.maxsize, 0)  # a run that touches nothing, and ends a search


def find_set_runs(mask: bytes | bytearray) -> list[tuple[int, int]]:
    """Return the start and end of each run of bytes in `mask` that are 1."""
    return [run.span() for run in re.finditer(_RUN, mask)]


class Components:
    """A component's root is its oldest label. Only a root has an entry in `areas` that is not 0."""

    def __init__(self) -> None:
        self.areas: list[int] = []
        self._parents: list[int] = []
        self._above: list[tuple[int, int, int]] = []

    def find_root(self, label: int) -> int:
        parents = self._parents
        while parents[label] != label:
            parents[label] = parents[parents[label]]
            label = parents[label]
        return label

    def add_rows(self, runs: list[tuple[int, int]], height: int) -> list[tuple[int, int, int]]:
        """Add the next `height` rows, which all have `runs`. Return each run with its label."""
        areas, parents, above = self.areas, self._parents, [*self._above, _SENTINEL_RUN]
        self._above = labelled_runs = []
        first_index = 0
        for start, end in runs:
            while above[first_index][1] <= start:
                first_index += 1
            label, index = -1, first_index
            while above[index][0] < end:
                root = self.find_root(above[index][2])
                if label < 0:
                    label = root
                elif root != label:
                    label, merged_label = (root, label) if root < label else (label, root)
                    parents[merged_label] = label
                    areas[label] += areas[merged_label]
                    areas[merged_label] = 0
                index += 1
            if label < 0:
                label = len(parents)
                parents.append(label)
                areas.append(0)
            areas[label] += (end - start) * height
            labelled_runs.append((start, end, label))
        return labelled_runs
