"""A hull or a level set as a NumPy or C function that says whether a point lies in it."""

import textwrap
from typing import Any

import numpy as np

from enumsr.density.support.shapes import Hull, Region

_LINE_WIDTH = 80

_NUMPY_HULL = """\
def {name}(point):
    # Inside a convex hull. Each row is a facet's normal, then its limit.
    facets = {facets}
    inside = True
    for *normal, limit in facets:
        inside = inside & (sum(n * x for n, x in zip(normal, point)) <= limit)
    return inside
"""
_NUMPY_LEVEL_SET = """\
def {name}(point):
    # Inside a set of grid cells. In row-major order, runs of them start and stop at the edges.
    first, steps, shape = {first}, {steps}, {shape}
    edges = {edges}
    on_grid, cell = True, 0
    for x, start, step, size in zip(point, first, steps, shape):
        index = np.rint((x - start) / step)
        on_grid = on_grid & (index >= 0) & (index < size)
        cell = cell * size + index
    return on_grid & (np.searchsorted(edges, cell, side="right") % 2 == 1)
"""
_C_HULL = """\
// Inside a convex hull. Each row is a facet's normal, then its limit.
static int {name}(const double *point)
{{
    static const double facets[{count}][{dimensions} + 1] = {facets};
    for (int facet = 0; facet < {count}; facet++) {{
        double height = 0.0;
        for (int axis = 0; axis < {dimensions}; axis++)
            height += facets[facet][axis] * point[axis];
        if (!(height <= facets[facet][{dimensions}]))
            return 0;
    }}
    return 1;
}}
"""
_C_LEVEL_SET = """\
// Inside a set of grid cells. In row-major order, runs of them start and stop at the edges.
static int {name}(const double *point)
{{
    static const double first[] = {first};
    static const double steps[] = {steps};
    static const long shape[] = {shape};
    static const long edges[{count}] = {edges};
    long cell = 0, passed = 0, ahead = {count};
    for (int axis = 0; axis < {dimensions}; axis++) {{
        double index = rint((point[axis] - first[axis]) / steps[axis]);
        if (!(index >= 0 && index < shape[axis]))
            return 0;
        cell = cell * shape[axis] + (long)index;
    }}
    while (passed < ahead) {{
        long middle = (passed + ahead) / 2;
        if (edges[middle] <= cell)
            passed = middle + 1;
        else
            ahead = middle;
    }}
    return passed % 2;
}}
"""


def region_function(name: str, region: Region, in_c: bool) -> str:
    """Return the source of a function of one point that agrees with `region.contains`."""
    if isinstance(region, Hull):
        template = _C_HULL if in_c else _NUMPY_HULL
        arrays: dict[str, Any] = {"facets": np.c_[region.normals, region.limits]}
        count, dimensions = region.normals.shape
    else:
        template = _C_LEVEL_SET if in_c else _NUMPY_LEVEL_SET
        edges = np.flatnonzero(np.diff(region.cells(), prepend=0, append=0))
        arrays = {
            "first": region.first,
            "steps": region.steps,
            "shape": region.shape,
            "edges": edges,
        }
        count, dimensions = len(edges), len(region.shape)
    literals = {key: _literal(np.asarray(array).tolist(), in_c) for key, array in arrays.items()}
    return template.format(name=name, count=count, dimensions=dimensions, **literals)


def _literal(values: list[Any], in_c: bool) -> str:
    """Return nested lists of numbers as source, in lines of a readable width."""
    text = textwrap.fill(repr(values), _LINE_WIDTH, subsequent_indent=" " * 8)
    return text.replace("[", "{").replace("]", "}") if in_c else text
