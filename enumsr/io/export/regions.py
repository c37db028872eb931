"""A hull or a level set as a NumPy or C function that says whether a point lies in it."""

import textwrap

import numpy as np

from enumsr.density.support.shapes import Hull, Region

_LINE_WIDTH = 96

_NUMPY_HULL = """\
def {name}(*coordinates):
    # Inside a convex hull. Each row is a facet's normal, then its limit.
    facets = [
{facets}
    ]
    inside = True
    for *normal, limit in facets:
        inside = inside & (sum(n * x for n, x in zip(normal, coordinates)) <= limit)
    return inside
"""
_NUMPY_LEVEL_SET = """\
def {name}(*coordinates):
    # Inside a set of grid cells. In row-major order, runs of them start and stop at the edges.
    first = [{first}]
    steps = [{steps}]
    shape = [{shape}]
    edges = [
{edges}
    ]
    on_grid, cell = True, 0
    for x, start, step, length in zip(coordinates, first, steps, shape):
        index = np.rint((x - start) / step)
        on_grid = on_grid & (index >= 0) & (index < length)
        cell = cell * length + index
    return on_grid & (np.searchsorted(edges, cell, side="right") % 2 == 1)
"""
_C_HULL = """\
// Inside a convex hull. Each row is a facet's normal, then its limit.
static int {name}({parameters})
{{
    static const double facets[{count}][{dimensions} + 1] = {{
{facets}
    }};
    const double point[] = {{{arguments}}};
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
static int {name}({parameters})
{{
    static const double first[] = {{{first}}};
    static const double steps[] = {{{steps}}};
    static const long shape[] = {{{shape}}};
    static const long edges[{count}] = {{
{edges}
    }};
    const double point[] = {{{arguments}}};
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


def numpy_region(name: str, region: Region) -> str:
    """Return the source of a NumPy function that agrees with `region.contains`."""
    template = _NUMPY_HULL if isinstance(region, Hull) else _NUMPY_LEVEL_SET
    return template.format(name=name, **_fields(region, "[%s],"))


def c_region(name: str, region: Region) -> str:
    """Return the source of a C function that agrees with `region.contains`."""
    template = _C_HULL if isinstance(region, Hull) else _C_LEVEL_SET
    return template.format(name=name, **_fields(region, "{%s},"))


def _listed(numbers: np.ndarray | list[int]) -> str:
    return ", ".join(map(repr, np.asarray(numbers).tolist()))


def _fields(region: Region, row_template: str) -> dict[str, object]:
    fields: dict[str, object]
    indent = " " * 8
    if isinstance(region, Hull):
        dimensions, facets = region.normals.shape[1], np.c_[region.normals, region.limits]
        rows = [indent + row_template % _listed(facet) for facet in facets]
        fields = {"count": len(facets), "facets": "\n".join(rows)}
    else:
        dimensions = len(region.shape)
        edges = np.flatnonzero(np.diff(region.cells(), prepend=0, append=0))
        fields = {
            "first": _listed(region.first),
            "steps": _listed(region.steps),
            "shape": _listed(region.shape),
            "count": len(edges),
            "edges": textwrap.indent(textwrap.fill(_listed(edges), _LINE_WIDTH - 8), indent),
        }
    return fields | {
        "dimensions": dimensions,
        "arguments": ", ".join(f"x{axis}" for axis in range(dimensions)),
        "parameters": ", ".join(f"double x{axis}" for axis in range(dimensions)),
    }
