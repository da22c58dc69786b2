import subprocess
import sys

import pytest

SCRIPT = """
import io, pathlib
from matplotlib.figure import Figure
from itedist.reporting.style import use_style

with use_style():
    figure = Figure()
    figure.text(0, 0, "The quick brown fox jumps over the lazy dog.\\n" * 20)
    figure.savefig(io.BytesIO())
assert io.open is open
print(pathlib.Path("/proc/self/io").read_text().split()[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_font_file_is_not_read_again_for_each_glyph():
    bytes_read = int(subprocess.check_output([sys.executable, "-c", SCRIPT]))
    assert bytes_read < 100e6
