"""Control-point features (Abramson): one set of pixels is all brighter than another.

They only compare pixels, so no strictly increasing change of brightness alters their answers. The
half and quarter resolutions are every second and fourth pixel, as an average would not keep that.
"""

import numpy as np

from slap_ros.labeling.teachers.boosting.patches import HEIGHT, WIDTH, by_pixel

POINTS = 6  # of a set, at most; a smaller set repeats some
STEPS = np.array([1, 2, 4])  # between the pixels of each resolution


class ControlPoints:
    """Genes: the brighter set's pixels, the darker set's, and the step of their resolution."""

    def prepare(self, patches: np.ndarray) -> np.ndarray:
        return by_pixel(patches).reshape(HEIGHT * WIDTH, -1)

    def random(self, count: int, rng: np.random.Generator) -> np.ndarray:
        steps, first = rng.choice(STEPS, count), rng.integers(HEIGHT * WIDTH, size=(count, 1))
        second = _nudged(first, np.full((count, 1), 3), rng)
        return _genes(np.repeat(np.hstack([first, second]), POINTS, 1), steps)

    def mutate(self, genes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Move a point, add one, remove one, or change the resolution."""
        count, rows = len(genes), np.arange(len(genes))
        sets, steps = genes[:, :-1].reshape(count, 2, POINTS).copy(), genes[:, -1]
        side, (one, other) = rng.integers(2, size=count), rng.integers(POINTS, size=(2, count))
        move, add, remove, rescale = rng.choice(4, count, p=(0.35, 0.45, 0.1, 0.1)) == np.c_[:4]

        chosen = sets[rows, side]
        point = chosen[rows, one]
        new = np.where(remove, chosen[rows, other], _nudged(point, np.where(add, 3, steps), rng))
        replaced = (chosen == point[:, None]) & (move | remove)[:, None]
        repeats = (chosen[:, :, None] == chosen[:, None]).sum(2)
        replaced[rows, repeats.argmax(1)] |= add
        sets[rows, side] = np.where(replaced, new[:, None], chosen)
        return _genes(sets.reshape(count, -1), np.where(rescale, rng.choice(STEPS, count), steps))

    def fires(self, genes: np.ndarray, data: np.ndarray) -> np.ndarray:
        return np.asarray(data[genes[:, :POINTS].T].min(0) > data[genes[:, POINTS:-1].T].max(0))

    def weigh(self, genes: np.ndarray, data: np.ndarray, signed: np.ndarray) -> np.ndarray:
        return np.asarray(self.fires(genes, data).astype(np.float32) @ signed)


def _nudged(pixels: np.ndarray, reach: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    down, across = np.round(rng.normal(0, 1.2, (2, *pixels.shape)) * reach).astype(int)
    row, column = np.divmod(pixels, WIDTH)
    return np.asarray(
        (row + down).clip(0, HEIGHT - 1) * WIDTH + (column + across).clip(0, WIDTH - 1)
    )


def _genes(pixels: np.ndarray, steps: np.ndarray) -> np.ndarray:
    row, column = (one // steps[:, None] * steps[:, None] for one in np.divmod(pixels, WIDTH))
    return np.column_stack([row * WIDTH + column, steps])
