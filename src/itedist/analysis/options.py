"""The options of `itedist analyze` that affect the report but not the fit."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from itedist.analysis.new_rows import NewRowTable
from itedist.estimation.estimands import DEFAULT_ESTIMANDS, ESTIMANDS, Estimand, parse_estimand
from itedist.exceptions import InputError, prefix_errors

_EXTRA_ESTIMANDS = ("below", "quantile")


class ReportOptions(NamedTuple):
    resamples: int | None = None
    benefit: str | None = None  # None if the user did not say which direction is beneficial
    extra_estimands: Sequence[Estimand] = ()
    new_rows: NewRowTable | None = None


def parse_extra_estimands(names: Iterable[str]) -> list[Estimand]:
    """Return the distinct estimands of --estimand, without those that every report has."""
    estimands: dict[str, Estimand] = {}
    for name in names:
        if name.partition("(")[0].strip().lower() not in (*DEFAULT_ESTIMANDS, *_EXTRA_ESTIMANDS):
            examples = " or ".join(f"{key}({ESTIMANDS[key].example_argument})" for key in _EXTRA_ESTIMANDS)
            raise InputError(f"--estimand must have the form {examples}; got {name!r:.60}")
        with prefix_errors("--estimand"):
            estimand = parse_estimand(name)
        estimands.setdefault(estimand.key, estimand)
    return [estimand for key, estimand in estimands.items() if key not in DEFAULT_ESTIMANDS]
