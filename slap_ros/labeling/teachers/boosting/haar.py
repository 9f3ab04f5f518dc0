"""Haar rectangle features on integral images (Viola and Jones): the baseline."""

import numpy as np

from slap_ros.labeling.teachers.boosting.patches import HEIGHT, WIDTH, by_pixel

LEVELS = 64  # thresholds that are tried, over responses of -2 to 2 standard deviations
_SIDES = np.array([WIDTH, HEIGHT])
# Each kind is a rectangle in cells, and the inner part of it that is set against the whole.
_CELLS = np.array([[2, 1], [1, 2], [3, 1], [1, 3], [3, 3]])
_INNER = np.array([[0, 0], [0, 0], [1, 0], [0, 1], [1, 1]])


class Haar:
    """Genes: the kind, the left and top, a cell's width and height, and the threshold's level."""

    def prepare(self, patches: np.ndarray) -> np.ndarray:
        sums = np.zeros((HEIGHT + 1, WIDTH + 1, len(patches)), np.float32)
        pixels = sums[1:, 1:]
        pixels[:] = by_pixel(patches)
        power = np.einsum("ijn,ijn->n", pixels, pixels) / (HEIGHT * WIDTH)
        for lines in (sums, sums.swapaxes(0, 1)):  # several times as fast as cumsum
            for index in range(1, len(lines)):
                lines[index] += lines[index - 1]
        deviation = np.sqrt((power - (sums[-1, -1] / (HEIGHT * WIDTH)) ** 2).clip(min=1))
        sums /= deviation
        return sums.reshape(-1, len(patches))

    def random(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return _fitted(rng.integers([0, 0, 0, 1, 1, 0], [5, WIDTH, HEIGHT, 9, 13, 1], (count, 6)))

    def mutate(self, genes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        changed = genes + rng.integers(-2, 3, genes.shape) * (rng.random(genes.shape) < 0.4)
        changed[:, 0] = np.where(rng.random(len(genes)) < 0.15, changed[:, 0] % 5, genes[:, 0])
        return _fitted(changed)

    def fires(self, genes: np.ndarray, data: np.ndarray) -> np.ndarray:
        return np.asarray(_responses(genes, data) >= (genes[:, 5:] - LEVELS / 2).astype(np.float32))

    def weigh(self, genes: np.ndarray, data: np.ndarray, signed: np.ndarray) -> np.ndarray:
        levels = (_responses(genes, data) + LEVELS / 2).clip(0, LEVELS - 1).astype(int)
        slots = (levels + np.c_[: len(genes)] * LEVELS).ravel()
        sums = np.bincount(slots, np.tile(signed, len(genes)), len(genes) * LEVELS)
        above = sums.reshape(-1, LEVELS)[:, ::-1].cumsum(1)[:, ::-1]
        genes[:, 5] = np.abs(2 * above - signed.sum())[:, 1:].argmax(1) + 1
        return np.asarray(above[np.arange(len(genes)), genes[:, 5]])


def _fitted(genes: np.ndarray) -> np.ndarray:
    cells = _CELLS[genes[:, 0]]
    genes[:, 3:5] = genes[:, 3:5].clip(1, _SIDES // cells)
    genes[:, 1:3] = genes[:, 1:3].clip(0, _SIDES - genes[:, 3:5] * cells)
    return genes


def _responses(genes: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """The inner part's mean less the whole's, in levels."""

    def mean(corner: np.ndarray, size: np.ndarray) -> np.ndarray:
        (x0, y0), (x1, y1) = corner.T * [[1], [WIDTH + 1]], (corner + size).T * [[1], [WIDTH + 1]]
        total = sums[y1 + x1] - sums[y1 + x0] - sums[y0 + x1] + sums[y0 + x0]
        return np.asarray(total * (LEVELS / 4 / size.prod(1, keepdims=True)).astype(np.float32))

    kind, corner, cell = genes[:, 0], genes[:, 1:3], genes[:, 3:5]
    return mean(corner + _INNER[kind] * cell, cell) - mean(corner, _CELLS[kind] * cell)
