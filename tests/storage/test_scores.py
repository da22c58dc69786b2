"""Score files."""

import pandas as pd
import pytest

from itedist.exceptions import InputError
from itedist.storage.scores import read_scores, write_scores


def test_damage_to_list_of_members_is_reported(tmp_path):
    path, table = tmp_path / "scores.zip", pd.DataFrame({"bias": [0.25, -1.0]})
    write_scores(path, {"summary": table, "failures": table[:0]})
    pd.testing.assert_frame_equal(read_scores(path)["summary"], table)

    content = bytearray(path.read_bytes())
    # This byte is in the first member's comment length. ZIP would read the second member as that comment.
    content[content.index(b"PK\x01\x02") + 33] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"scores\.zip: the file is damaged"):
        read_scores(path)
