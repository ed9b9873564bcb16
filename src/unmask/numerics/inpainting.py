"""Fill the holes in a picture from their surroundings (ROAD: Rong et al. 2022, without its noise).

Each missing pixel is the weighted mean of its eight neighbours, a side counting twice as much as a corner. That
is a sparse linear system, and it is solved for every model call. So it gets a fixed, small number of conjugate
gradient steps, each preconditioned by a multigrid cycle.

On every grid the unknowns u, which are zero outside the holes and on a border of one cell, satisfy
diagonal * u - neighbour_sum(u) = load.
"""

import numpy as np

from unmask.numerics.jit import jit

_STEPS = 4


def inpaint(planes: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """(channels, height, width) with the pixels outside `kept` filled. With none kept, it is the mean colour."""
    if not kept.any():
        return np.broadcast_to(planes.mean(axis=(1, 2), keepdims=True, dtype=float), planes.shape).astype(np.float32)
    return _inpaint(np.ascontiguousarray(planes, np.float32), np.ascontiguousarray(kept))


@jit(nogil=True, fastmath=True)
def _neighbour_sum(u: np.ndarray, out: np.ndarray) -> None:
    for y in range(1, len(u) - 1):
        above, row, below, result = u[y - 1], u[y], u[y + 1], out[y]
        for x in range(len(row) - 2):
            sides = above[x + 1] + below[x + 1] + row[x] + row[x + 2]
            result[x + 1] = sides + sides + above[x] + above[x + 2] + below[x] + below[x + 2]


@jit(nogil=True, fastmath=True)
def _relax(u: np.ndarray, load: np.ndarray, inverse: np.ndarray, scratch: np.ndarray) -> None:
    """One Jacobi step. With these weights it cuts high-frequency errors to a third, and it vectorises."""
    _neighbour_sum(u, scratch)
    for y in range(len(u)):
        for x in range(u.shape[1]):
            u[y, x] = (scratch[y, x] + load[y, x]) * inverse[y, x]


@jit(nogil=True, fastmath=True)
def _restrict(fine: np.ndarray, coarse: np.ndarray) -> None:
    """Sum each two-by-two block. An odd edge reaches into the border."""
    for y in range(len(coarse) - 2):
        upper, lower, result = fine[2 * y + 1], fine[2 * y + 2], coarse[y + 1]
        for x in range(len(result) - 2):
            result[x + 1] = upper[2 * x + 1] + upper[2 * x + 2] + lower[2 * x + 1] + lower[2 * x + 2]


@jit(nogil=True, fastmath=True)
def _build_grids(holes: np.ndarray, anchors: np.ndarray) -> list[np.ndarray]:
    """Ever coarser grids of seven layers: holes, diagonal, its inverse, u, load, scratch space, and reach.

    `anchors` is how strongly each cell is tied to pixels that are known. Its `reach` is the share of its load, and of
    a correction, that passes between it and the next grid; the rest drains into those pixels on the way.
    """
    grids = []
    while True:
        grid = np.zeros((7, holes.shape[0], holes.shape[1]), np.float32)
        _neighbour_sum(holes, grid[1])
        for y in range(len(holes)):
            for x in range(holes.shape[1]):
                if holes[y, x]:
                    grid[1, y, x] += anchors[y, x]
                    grid[0, y, x], grid[2, y, x] = 1, 1 / grid[1, y, x]
                    grid[6, y, x] = 1 / (1 + anchors[y, x] / 16)
                anchors[y, x] *= grid[6, y, x]
        grids.append(grid)
        if max(holes.shape) <= 4:
            return grids
        shape = ((holes.shape[0] - 1) // 2 + 2, (holes.shape[1] - 1) // 2 + 2)
        holes, finer, anchors = np.zeros(shape, np.float32), anchors, np.zeros(shape, np.float32)
        _restrict(grid[0], holes)
        _restrict(finer, anchors)
        for y in range(shape[0]):
            for x in range(shape[1]):
                holes[y, x] = min(holes[y, x], 1)


@jit(nogil=True, fastmath=True)
def _v_cycle(grids: list[np.ndarray]) -> None:
    """One multigrid cycle. It leaves an approximate solution in the finest grid's u."""
    for level in range(len(grids) - 1):
        grid = grids[level]
        diagonal, u, load, scratch, reach = grid[1], grid[3], grid[4], grid[5], grid[6]
        inverse = grid[2]
        for y in range(len(u)):
            for x in range(u.shape[1]):
                u[y, x] = load[y, x] * inverse[y, x]
        _neighbour_sum(u, scratch)
        for y in range(len(u)):
            for x in range(u.shape[1]):
                scratch[y, x] = reach[y, x] * (load[y, x] + scratch[y, x] - diagonal[y, x] * u[y, x])
        _restrict(scratch, grids[level + 1][4])
    grids[-1][3].fill(0)
    for _ in range(32):
        _relax(grids[-1][3], grids[-1][4], grids[-1][2], grids[-1][5])
    for level in range(len(grids) - 2, -1, -1):
        grid, coarse = grids[level], grids[level + 1][3]
        u, reach = grid[3], grid[6]
        for y in range(1, len(u) - 1):
            row, shares, corrections = u[y], reach[y], coarse[(y + 1) // 2]
            for x in range(len(corrections) - 2):
                row[2 * x + 1] += shares[2 * x + 1] * corrections[x + 1]
                row[2 * x + 2] += shares[2 * x + 2] * corrections[x + 1]
        for _ in range(2 + level):
            _relax(u, grid[4], grid[2], grid[5])


@jit(nogil=True, fastmath=True)
def _dot(a: np.ndarray, b: np.ndarray) -> np.float32:
    total = np.float32(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@jit(nogil=True, fastmath=True)
def _solve(grids: list[np.ndarray], work: np.ndarray) -> None:
    """Leave the solution in work[0], and what remains of the finest grid's load in its place."""
    grid = grids[0]
    holes, diagonal, approximation, load = grid[0].ravel(), grid[1].ravel(), grid[3].ravel(), grid[4].ravel()
    solution, direction, effect = work[0].ravel(), work[1].ravel(), work[2].ravel()
    work.fill(0)
    curvature = np.float32(1)
    for _ in range(_STEPS):
        _v_cycle(grids)
        overlap = _dot(approximation, effect) / curvature
        for i in range(len(load)):
            direction[i] = approximation[i] - overlap * direction[i]
        _neighbour_sum(work[1], work[2])
        for i in range(len(load)):
            effect[i] = holes[i] * (diagonal[i] * direction[i] - effect[i])
        curvature = _dot(direction, effect)
        if curvature < 1e-30:
            break
        length = _dot(direction, load) / curvature
        for i in range(len(load)):
            solution[i] += length * direction[i]
            load[i] -= length * effect[i]


@jit(nogil=True, fastmath=True)
def _inpaint(planes: np.ndarray, kept: np.ndarray) -> np.ndarray:
    height, width = kept.shape
    shape = (height + 2, width + 2)
    holes, known, anchors = np.zeros(shape, np.float32), np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    for y in range(height):
        for x in range(width):
            known[y + 1, x + 1], holes[y + 1, x + 1] = kept[y, x], not kept[y, x]
    _neighbour_sum(known, anchors)
    grids = _build_grids(holes, anchors)
    work, result = np.zeros((3, *shape), np.float32), planes.copy()
    for channel in range(len(planes)):
        plane = result[channel]
        level = plane.flat[kept.argmax()]  # solving for the difference from it keeps a flat picture exactly flat
        for y in range(height):
            for x in range(width):
                known[y + 1, x + 1] = kept[y, x] * (plane[y, x] - level)
        _neighbour_sum(known, grids[0][4])
        _solve(grids, work)
        for y in range(height):
            for x in range(width):
                plane[y, x] = plane[y, x] if kept[y, x] else work[0, y + 1, x + 1] + level
    return result
