"""PNG encoding, for files and for self-contained HTML pages."""

import base64
import io

import numpy as np
from PIL import Image


def encode_palette_png(image: Image.Image, dpi: int = 200) -> bytes:
    """Encode `image` as a PNG with 128 colors, which makes a plot several times smaller."""
    # A plot consists of long runs of one color, so quantizing one pixel of each run is much faster.
    pixels = np.frombuffer(image.convert("RGBA").tobytes(), np.uint32)
    run_starts = np.flatnonzero(np.concatenate([[True], pixels[1:] != pixels[:-1]]))
    runs = Image.frombytes("RGBA", (len(run_starts), 1), pixels[run_starts].tobytes()).convert("RGB")
    runs = runs.quantize(128, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    color_indices = np.repeat(np.asarray(runs), np.diff(run_starts, append=len(pixels)))
    quantized, buffer = Image.frombytes("P", image.size, color_indices.tobytes()), io.BytesIO()
    quantized.putpalette(runs.getpalette() or [])
    quantized.save(buffer, "PNG", dpi=(dpi, dpi))
    return buffer.getvalue()


def encode_data_uri(png: bytes) -> str:
    """Return `png` as a data URI, converted to a palette image if it is not one."""
    image = Image.open(io.BytesIO(png))
    return "data:image/png;base64," + base64.b64encode(png if image.mode == "P" else encode_palette_png(image)).decode()
