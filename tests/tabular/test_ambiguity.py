import pickle

import pytest

from itedist.exceptions import prefix_errors
from itedist.tabular.ambiguity import AmbiguousColumnError

ERROR = AmbiguousColumnError.from_cell("bmi", 3, "'x' is not a number", ["--categorical bmi"], ["x"])


def test_error_survives_pickling():
    restored = pickle.loads(pickle.dumps(ERROR))
    assert type(restored) is AmbiguousColumnError
    assert str(restored) == "column 'bmi', row 3: 'x' is not a number"
    assert (restored.column, restored.flags, restored.codes) == ("bmi", ["--categorical bmi"], ["x"])


def test_error_passes_through_prefix_errors():
    with pytest.raises(AmbiguousColumnError, match=r"^data\.csv: column 'bmi', row 3"), prefix_errors("data.csv"):
        raise ERROR
