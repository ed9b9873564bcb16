"""Cut a picture into compact regions that follow its edges (SLIC: Achanta et al. 2012)."""

import numpy as np
from scipy import ndimage

_SIDE = 256  # a larger picture is cut at about this size
_ITERATIONS = 6
_COMPACTNESS = 0.9  # one region's width counts as much as this many standard deviations of colour
_OPPONENT_COLOURS = np.array(
    [[0.3, 0.6, 0.1], [1, -1, 0], [0.35, 0.35, -0.7]], np.float32
)  # light, red-green, yellow-blue


def patches(shape: tuple[int, ...], rows: int, columns: int) -> np.ndarray:
    """Each pixel's cell in an even grid, numbered in reading order."""
    height, width = shape
    return (np.arange(height) * rows // height)[:, None] * columns + np.arange(width) * columns // width


def grid_shape(shape: tuple[int, ...], count: int) -> tuple[int, int]:
    """The rows and columns of about `count` cells that are about square."""
    height, width = shape
    rows = int(np.clip(round((count * height / width) ** 0.5), 1, min(height, count)))
    return rows, int(np.clip(round(count / rows), 1, width))


def superpixels(picture: np.ndarray, count: int) -> np.ndarray:
    """The region of each pixel of a (height, width, 3) picture. There are about `count`, each in one piece."""
    height, width = picture.shape[:2]
    step = max(1, int((height * width / max(_SIDE**2, 64 * count)) ** 0.5))
    blur = min(1.5 * step, (height * width / count) ** 0.5 / 12)
    colours = ndimage.gaussian_filter(picture.astype(np.float32) @ _OPPONENT_COLOURS.T, (blur, blur, 0))[::step, ::step]
    shape = colours.shape[:2]
    rows, columns = grid_shape(shape, count)
    regions, spacing = patches(shape, rows, columns), np.array(shape) / (rows, columns)
    colours /= max(float(colours.var(axis=(0, 1)).sum()) ** 0.5, 8) * _COMPACTNESS
    coordinates = np.indices(shape) / spacing[:, None, None]
    points = np.concatenate([coordinates, colours.transpose(2, 0, 1)], dtype=np.float32)  # (5, height, width)
    for _ in range(_ITERATIONS):
        sizes = np.bincount(regions.ravel())
        sums = np.array([np.bincount(regions.ravel(), plane.ravel()) for plane in points])
        nearest = np.full(shape, np.inf, np.float32)
        for region in np.flatnonzero(sizes):
            centre = (sums[:, region] / sizes[region]).astype(np.float32)
            ys, xs = (
                slice(max(0, int((at - 1.2) * r)), int((at + 1.2) * r) + 1)
                for at, r in zip(centre[:2], spacing, strict=True)
            )
            distances = np.square(points[:, ys, xs] - centre[:, None, None]).sum(axis=0)
            regions[ys, xs][distances < nearest[ys, xs]] = region
            np.minimum(nearest[ys, xs], distances, out=nearest[ys, xs])
    return _enforce_connectivity(regions).repeat(step, axis=0).repeat(step, axis=1)[:height, :width]


def _enforce_connectivity(regions: np.ndarray) -> np.ndarray:
    """Keep each region's largest piece, and grow those over the stray ones."""
    regions = regions + 1
    for number, box in enumerate(ndimage.find_objects(regions), 1):
        if box:
            pieces = ndimage.label(regions[box] == number)[0]
            regions[box][(pieces > 0) & (pieces != np.bincount(pieces.ravel())[1:].argmax() + 1)] = 0
    while not regions.all():
        grown = ndimage.grey_dilation(regions, footprint=ndimage.generate_binary_structure(2, 1))
        regions = np.where(regions, regions, grown)
    return regions - 1
