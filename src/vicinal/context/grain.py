"""How coarse the land cover is around each pixel: near 1 among large fields, near 0 among roofs and roads."""

import numpy as np

from vicinal.context.canvas import Canvas
from vicinal.context.filters import add_squared_steps, window_sums

LAG = 4
RADIUS = 8
HALO = 2 * RADIUS + (LAG + 1) // 2


def grain(canvas: Canvas, probabilities: np.ndarray, valid: np.ndarray, variance: float) -> np.ndarray:
    """A plane of the probabilities' local autocovariance at LAG pixels over that at one pixel.

    The ratio ignores noise that differs from pixel to pixel. `variance` is the probabilities' total over the scene.
    """
    sums, spare = canvas.planes(4), canvas.planes(4)
    span = canvas.span()
    for lag, out in (1, sums[:2]), (LAG, sums[2:]):
        for offset in canvas.offsets:
            add_squared_steps(probabilities, valid, lag // 2 * offset, (lag + 1) // 2 * offset, span, out)
    for offset in canvas.offsets:
        for source, target in (sums, spare), (spare, sums):
            window_sums(source, offset, RADIUS, span, target)
            target[:, span[1] :] = 0  # the last vector runs over the tile's end
    near, far = (sums[total] / np.maximum(2 * sums[total + 1], 1) for total in (0, 2))
    return 1 - (far - near) / np.maximum(np.float32(variance) - near, 1e-3)
