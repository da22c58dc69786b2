"""The summary at the top of a study's report, and the replicate counts that would reduce its Monte Carlo errors."""

import itertools
import math
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from itedist.reporting.artifacts import ArtifactSpec, CellKey, find_largest_cell, list_cells
from itedist.reporting.captions import (
    describe_boundary_estimates,
    describe_withheld_estimates,
    describe_withheld_truths,
)
from itedist.reporting.formatting import format_number, format_seconds, join_words
from itedist.reporting.index import ResultsIndex, Score
from itedist.reporting.labels import format_cell_subset, format_count_range
from itedist.reporting.ranking import Ranking, rank_learners, rank_methods
from itedist.reporting.tables import format_score
from itedist.study import paper

_TARGET_COUNT = 3


class Undercoverage(NamedTuple):
    """The cells in which the coverage of one kind of interval is far below the level."""

    score: str
    method: str
    lowest: str
    cell_count: str
    cells: str


class Precision(NamedTuple):
    """The largest Monte Carlo standard error of a score, and the replicates that smaller ones require."""

    score: str
    largest_mcse: str
    replicate_count: int  # of the estimate that has `largest_mcse`
    targets: list[tuple[str, int]]  # each standard error with its replicate count


class StudySummary(NamedTuple):
    cell_label: str  # of the cell that `means` describes
    headings: list[str]
    means: list[list[str]]
    method_rankings: list[Ranking]
    cpu_times: list[tuple[str, str]]  # each method with its seconds, fastest first
    learner_rankings: dict[str, list[Ranking]]
    undercoverage: list[Undercoverage]
    warnings: list[str]
    precision: list[Precision]


def summarize_study(index: ResultsIndex) -> StudySummary:
    """Return the mean estimates in the lead scenario's largest cell, and the findings over all cells."""
    labels = index.labels
    cells_by_scenario = {name: list_cells(index.resolved_study, name) for name in index.study["scenarios"]}
    cells = list(itertools.chain.from_iterable(cells_by_scenario.values()))
    lead_cell = find_largest_cell(cells_by_scenario[paper.get_lead_scenario(index.study)])
    overview = ArtifactSpec("overview", None, "", cells, index.estimands)
    describers = describe_withheld_estimates, describe_withheld_truths, describe_boundary_estimates
    return StudySummary(
        f"the scenario {labels.format_scenario(lead_cell.scenario)}, with {labels.format_common_keys([lead_cell])}",
        ["", *map(labels.format_estimand, index.estimands), "R"],
        _tabulate_means(index, lead_cell),
        rank_methods(index, cells),
        _rank_cpu_times(index, cells),
        {
            join_words(map(labels.format_variant, variants)): rankings
            for variants, rankings in rank_learners(index, cells).items()
        },
        list(_iter_undercoverage(index, cells)),
        [sentence for describe in describers for sentence in describe(index, overview)],
        list(_iter_precision(index, cells)),
    )


def _tabulate_means(index: ResultsIndex, cell: CellKey) -> list[list[str]]:
    """Return a row of true values, followed by a row of mean estimates for each method."""
    truths = [_format_inline(Score(index.get_truth(cell, estimand))) for estimand in index.estimands]
    has_truth = any(index.get_estimand(estimand).has_truth for estimand in index.estimands)
    rows = [["True value", *truths, ""]] if has_truth else []
    for method in index.methods:
        means = [index.get_score(cell, method, estimand, "mean") for estimand in index.estimands]
        counts = format_count_range((mean.replicate_count for mean in means if mean.replicate_count), "–")
        rows.append([index.labels.format_method(method), *map(_format_inline, means), counts])
    return rows


def _format_inline(score: Score) -> str:
    return " ".join(format_score(score)).strip()


def _rank_cpu_times(index: ResultsIndex, cells: Sequence[CellKey]) -> list[tuple[str, str]]:
    """Return each method's CPU seconds for one replicate, averaged over the cells in which all timed methods ran."""
    seconds = {method: [index.get_cpu_seconds(cell, method) for cell in cells] for method in index.methods}
    seconds = {method: values for method, values in seconds.items() if not all(map(math.isnan, values))}
    complete_rows = [row for row in zip(*seconds.values(), strict=True) if not any(map(math.isnan, row))]
    means = zip(map(statistics.fmean, zip(*complete_rows, strict=True)), seconds, strict=False)
    return [(index.labels.format_method(method), format_seconds(mean)) for mean, method in sorted(means)]


def _iter_undercoverage(index: ResultsIndex, cells: Sequence[CellKey]) -> Iterator[Undercoverage]:
    """Yield an item for each estimand and method whose coverage is far below the level in some cell."""
    labels, cell_keys = index.labels, list(map(index.labels.label_keys, cells))
    for estimand, metric in index.list_score_names(cells, index.estimands):
        for group in index.group_methods(cells, estimand) if index.is_coverage(estimand, metric) else ():
            scores = [index.get_score(cell, group[0], estimand, metric) for cell in cells]
            items = zip(cell_keys, scores, strict=True)
            if flagged := {keys: score for keys, score in items if index.is_far_below_level(score)}:
                lowest = min(flagged.values())
                yield Undercoverage(
                    labels.format_score_name(estimand, metric),
                    labels.format_method_group(group),
                    f"{_format_inline(lowest)}, R = {lowest.replicate_count}",
                    f"{len(flagged)} of {sum(not score.is_missing for score in scores)}",
                    format_cell_subset(flagged, cell_keys),
                )


def _iter_precision(index: ResultsIndex, cells: Sequence[CellKey]) -> Iterator[Precision]:
    """Yield, for each score, the replicates at which every cell and method would reach some round standard errors."""
    for estimand, metric in index.list_score_names(cells, index.estimands):
        scores = [index.get_score(cell, method, estimand, metric) for cell in cells for method in index.methods]
        if scores := [score for score in scores if 1e-12 * abs(score.value) < score.mcse < math.inf]:
            least_precise = max(scores, key=lambda score: score.mcse)
            variance = max(score.mcse**2 * score.replicate_count for score in scores)
            yield Precision(
                index.labels.format_score_name(estimand, metric),
                format_number(least_precise.mcse, ".2g"),
                least_precise.replicate_count,
                [
                    (format_number(target), math.ceil(round(variance / target**2, 6)))
                    for target in _list_round_numbers_below(least_precise.mcse)
                ],
            )


def _list_round_numbers_below(value: float) -> list[float]:
    """Return the largest numbers of the sequence …, 0.5, 0.2, 0.1, 0.05, … that are more than 10% below `value`."""
    exponent = math.floor(math.log10(value))
    numbers = (digit * 10.0**power for power in range(exponent, exponent - 3, -1) for digit in (5, 2, 1))
    return [number for number in numbers if number < 0.9 * value][:_TARGET_COUNT]
