"""Rankings of methods and of learners on each score, and the cells in which a ranking changes.

Two competitors are always compared on the replicates that both have, so unequal counts cannot pass for a difference.
"""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from itedist.reporting.artifacts import CellKey, Variant, group_by, list_unique_variants
from itedist.reporting.formatting import join_words
from itedist.reporting.index import TRUTH_METRICS, ResultsIndex
from itedist.reporting.labels import LabeledKeys, format_cell_subset
from itedist.scoring.comparisons import is_significant
from itedist.scoring.metrics import compute_coverage_indicators

_CRITERIA = {"bias": "nearest to 0", "mse": "lowest"}


class RankingChange(NamedTuple):
    """The cells in which `winner` is clearly better than `losers`, which rank above it overall."""

    winner: str
    losers: str
    cells: str


class Ranking(NamedTuple):
    score: str
    criterion: str  # what is best
    tiers: list[list[str]]  # best first; no cell shows a clear difference within a tier
    comparison_count: int
    changed_count: int  # of the comparisons
    changes: list[RankingChange]


class _Comparison(NamedTuple):
    """One setting in which the competitors are compared."""

    keys: LabeledKeys
    competitors: list[tuple[CellKey, str]]  # the cell and method of each


def rank_methods(index: ResultsIndex, cells: Sequence[CellKey]) -> list[Ranking]:
    """Return the ranking of the methods on each score that at least two of them have."""
    rankings, cell_keys = list[Ranking](), list(map(index.labels.label_keys, cells))
    for estimand in index.estimands:
        groups = index.group_methods(cells, estimand)
        comparisons = [
            _Comparison(keys, [(cell, group[0]) for group in groups])
            for cell, keys in zip(cells, cell_keys, strict=True)
        ]
        rankings += _rank_competitors(index, estimand, list(map(index.labels.format_method_group, groups)), comparisons)
    return rankings


def rank_learners(index: ResultsIndex, cells: Sequence[CellKey]) -> dict[tuple[Variant, ...], list[Ranking]]:
    """Return the rankings of each set of learner variants that share a scenario, over grid points and methods."""
    labels, rankings = index.labels, {}
    scenario_cells = group_by(cells, lambda cell: cell.scenario)
    scenario_variants = {name: tuple(list_unique_variants(group)) for name, group in scenario_cells.items()}
    for variants, variant_cells in group_by(cells, lambda cell: scenario_variants[cell.scenario]).items():
        if len(variants) == 1:
            continue
        points = [cell for cell in variant_cells if cell.variant == variants[0]]
        rankings[variants] = list[Ranking]()
        for estimand in index.estimands:
            groups = index.group_methods(variant_cells, estimand)
            comparisons = [
                _Comparison(
                    (*labels.label_keys(point), ("method ", labels.format_method_group(group))),
                    [(point._replace(variant=variant), group[0]) for variant in variants],
                )
                for point in points
                for group in groups
            ]
            names = list(map(labels.format_variant, variants))
            rankings[variants] += _rank_competitors(index, estimand, names, comparisons)
    return rankings


def _rank_competitors(
    index: ResultsIndex, estimand: str, names: list[str], comparisons: list[_Comparison]
) -> Iterable[Ranking]:
    """Yield a ranking for each metric of `estimand` that has a best value and that two competitors have."""
    definition = index.get_estimand(estimand)
    metrics = TRUTH_METRICS if definition.has_truth else ("mean",) if definition.goal else ()
    for metric in metrics if len(names) > 1 else ():
        has_target = index.get_target(estimand, metric) is not None
        outcomes = [
            _compare_pairs(_stack_deviations(index, comparison.competitors, estimand, metric), has_target)
            for comparison in comparisons
        ]
        losses, is_clear = map(np.array, zip(*outcomes, strict=True))
        if not np.isnan(losses).all():
            criterion = _CRITERIA.get(metric) or (f"nearest to {index.level:g}" if has_target else "lowest")
            score = index.labels.format_score_name(estimand, metric)
            yield _build_ranking(score, criterion, names, [item.keys for item in comparisons], losses, is_clear)


def _stack_deviations(
    index: ResultsIndex, competitors: Sequence[tuple[CellKey, str]], estimand: str, metric: str
) -> np.ndarray:
    """Return each replicate's contribution to `metric` minus the best value, with shape (competitors, replicates)."""
    replicate_count = max(index.get_plan(cell)["replicates"] for cell, _ in competitors)
    deviations = np.full((len(competitors), replicate_count), np.nan)
    for row, (cell, method) in zip(deviations, competitors, strict=True):
        estimates, truth = index.get_estimates(cell, method, estimand), index.get_truth(cell, estimand)
        values, lower, upper = (estimates[name].astype(float) for name in ("estimate", "lower", "upper"))
        if metric == "coverage":
            values = compute_coverage_indicators(lower, upper, truth)
        elif metric != "mean":
            values = (values - truth) ** (2 if metric == "mse" else 1)
        row[estimates["replicate"].astype(int)] = values - (index.get_target(estimand, metric) or 0)
    return deviations


def _compare_pairs(deviations: np.ndarray, is_signed: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the absolute mean deviation of competitor i beside j, and whether it clearly differs from that of j.

    Both matrices are based on the replicates that i and j have in common. The first is NaN if there are none.
    """
    left, right = deviations[:, None], deviations[None, :]
    is_common = ~np.isnan(left) & ~np.isnan(right) & ~np.eye(len(deviations), dtype=bool)[:, :, None]
    counts = is_common.sum(axis=2)

    def test_mean(values: np.ndarray) -> np.ndarray:
        means = values.sum(axis=2, where=is_common) / counts
        variances = ((values - means[:, :, None]) ** 2).sum(axis=2, where=is_common) / (counts - 1)
        return is_significant(means, np.sqrt(variances / counts), counts)

    with np.errstate(invalid="ignore", divide="ignore"):
        losses = np.abs(np.where(is_common, left, 0).sum(axis=2) / counts)
        is_clear = test_mean(left - right) | (np.isinf(losses) != np.isinf(losses.T))
        if is_signed:  # |a| < |b| exactly if a − b and a + b have opposite signs, so both signs must be clear
            is_clear &= test_mean(left + right)
    return losses, is_clear


def _build_ranking(
    score: str, criterion: str, names: list[str], keys: list[LabeledKeys], losses: np.ndarray, is_clear: np.ndarray
) -> Ranking:
    """Order the competitors by their proportion of wins, which is the order of their mean ranks, then by mean loss.

    `losses` and `is_clear` have the shape (comparisons, competitors, competitors).
    """
    opposing_losses = losses.transpose(0, 2, 1)
    wins = np.where(np.isnan(losses), np.nan, (losses < opposing_losses) + 0.5 * (losses == opposing_losses))
    clear_wins = is_clear & (wins == 1)
    ranked = [position for position in range(len(names)) if not np.isnan(wins[:, position]).all()]
    ranked.sort(key=lambda position: (-np.nanmean(wins[:, position]), np.nanmean(losses[:, position])))
    differs = clear_wins.any(axis=0) | clear_wins.any(axis=0).T
    tiers: list[list[int]] = []
    for position in ranked:
        if tiers and not differs[position, tiers[-1]].any():
            tiers[-1].append(position)
        else:
            tiers.append([position])

    losers_by_change: dict[tuple[int, tuple[int, ...]], list[str]] = {}
    for higher, lower in itertools.combinations(ranked, 2):
        if changed := tuple(np.flatnonzero(clear_wins[:, lower, higher]).tolist()):
            losers_by_change.setdefault((lower, changed), []).append(names[higher])
    changes = [
        RankingChange(names[winner], join_words(losers), format_cell_subset((keys[row] for row in changed), keys))
        for (winner, changed), losers in losers_by_change.items()
    ]
    changed_count = len({row for _, changed in losers_by_change for row in changed})
    comparison_count = int((~np.isnan(wins)).any(axis=(1, 2)).sum())
    tier_names = [[names[position] for position in tier] for tier in tiers]
    return Ranking(score, criterion, tier_names, comparison_count, changed_count, changes)
