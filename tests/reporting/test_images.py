import io

import numpy as np
from PIL import Image

from itedist.reporting.images import encode_palette_png


def test_palette_png_keeps_every_pixel_of_image_with_few_colors():
    rng = np.random.default_rng(0)
    colors = rng.integers(256, size=(100, 3), dtype=np.uint8)
    run_colors = rng.integers(100, size=2000)
    pixels = colors[np.repeat(run_colors, rng.integers(1, 80, size=2000))[:2400]].reshape(40, 60, 3)
    decoded = Image.open(io.BytesIO(encode_palette_png(Image.fromarray(pixels))))
    assert decoded.mode == "P"
    np.testing.assert_array_equal(decoded.convert("RGB"), pixels)
