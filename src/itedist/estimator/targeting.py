"""Tables of the gain from treating by predicted effect."""

import numpy as np
import pandas as pd

from itedist.estimation import targeting
from itedist.estimation.fit import ForestFit
from itedist.exceptions import InputError

_MIN_GROUP_SIZE = 10
_TOC_PROPORTIONS = np.arange(1, 21) / 20


def tabulate_gates(fit: ForestFit, group_count: int) -> pd.DataFrame:
    """Return the average effect in each of `group_count` quantile groups of predicted CATE."""
    (percentiles,) = fit.compute_row_values(targeting.compute_sequential_percentiles)
    ranked_count = int(np.count_nonzero(~np.isnan(percentiles)))
    groups = targeting.assign_quantile_groups(percentiles, min(group_count, ranked_count + 1))
    if group_count > ranked_count or np.bincount(groups[groups >= 0], minlength=group_count).min() < _MIN_GROUP_SIZE:
        raise InputError(
            f"group_count={group_count} leaves a group with fewer than {_MIN_GROUP_SIZE} of the {ranked_count:,} "
            "held-out rows: use fewer groups"
        )
    gates = targeting.estimate_gates(fit.scores, groups, fit.design)
    index = pd.RangeIndex(1, group_count + 1, name="group")
    table = pd.DataFrame(list(map(tuple, gates.estimates)), index, ["estimate", "lower", "upper"])
    table = table.assign(rows=gates.row_counts, difference_p=gates.difference.p_value)
    table.attrs = {"difference": tuple(gates.difference.estimate), "p_value": gates.difference.p_value}
    return table


def build_targeting_curve(fit: ForestFit, priorities: np.ndarray | None, benefit: str) -> targeting.TargetingCurve:
    """Return the curve of the benefit by `priorities`, or by predicted benefit if they are None."""
    sign = -1 if benefit == "lower" else 1
    if priorities is None:
        priorities = sign * fit.compute_row_values(targeting.compute_sequential_percentiles)[0]
    return targeting.TargetingCurve(sign * fit.scores, priorities, fit.design)


def tabulate_rate(curve: targeting.TargetingCurve) -> pd.DataFrame:
    """Return both summaries of `curve`, with their tests."""
    tests = {"autoc": curve.estimate_autoc(), "qini": curve.estimate_qini()}
    records = [(*test.estimate, test.p_value, test.standard_error) for test in tests.values()]
    return pd.DataFrame(records, pd.Index(tests, name="target"), ["estimate", "lower", "upper", "p_value", "se"])


def tabulate_toc(curve: targeting.TargetingCurve) -> pd.DataFrame:
    """Return `curve` with pointwise intervals, indexed by the proportion treated."""
    records = [tuple(curve.estimate_toc(proportion)) for proportion in _TOC_PROPORTIONS]
    return pd.DataFrame(records, pd.Index(_TOC_PROPORTIONS, name="proportion"), ["estimate", "lower", "upper"])
