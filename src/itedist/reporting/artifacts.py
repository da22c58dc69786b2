"""The list of a study's tables and figures, and the cells that each one shows.

The Snakefile imports this module, so it must not import pandas or Matplotlib.
"""

import hashlib
import itertools
import math
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from itedist.scoring.schema import Value, select_values
from itedist.study import paper
from itedist.study.cells import to_columns
from itedist.study.resolved import ResolvedStudy

TABLE_KINDS = ("table", "methods", "learners", "overview", "diagnostics")
DENSITY_KINDS = ("truth", "density", "shapes")

# Limits that keep a figure within one journal page.
MAX_ZIP_COLUMNS = 9
_MAX_PANEL_COLUMNS, _MAX_PANEL_ROWS = 5, 6
_MAX_SCORE_COLUMNS, _MAX_SCORE_ROWS = 6, 9
_MAX_LEARNERS_PER_PANEL = 4
_MAX_OVERVIEW_ROWS, _MAX_OVERVIEW_POINTS = 26, 130
_MAX_LOOP_CELLS, _MAX_LOOP_LINES = 60, 50

# Below these counts a figure adds nothing to the tables.
_MIN_ZIP_REPLICATES = 50
_MIN_TREND_POINTS = 3
_MIN_LOOP_CELLS = 6

type Parameters = tuple[tuple[str, Value], ...]


class Variant(NamedTuple):
    """A learner with one value for each of its swept settings."""

    learner: str
    settings: Parameters = ()


class CellKey(NamedTuple):
    """The scenario, grid point and learner variant that identify a cell."""

    scenario: str
    point: Parameters  # `n` is last
    variant: Variant

    @property
    def values(self) -> dict[str, Value]:
        """The grid values and swept settings, by name."""
        return dict(self.point + self.variant.settings)

    @property
    def columns(self) -> dict[str, Value]:
        """The key columns of the cell in the result files."""
        learner, settings = self.variant
        return {"scenario": self.scenario, **dict(self.point), "learner": learner, **dict(settings)}

    def drop_parameters(self, names: Sequence[str]) -> CellKey:
        """Return a copy without the grid values and settings in `names`."""
        point, settings = (
            tuple((name, value) for name, value in parameters if name not in names)
            for parameters in (self.point, self.variant.settings)
        )
        return CellKey(self.scenario, point, Variant(self.variant.learner, settings))


class ArtifactSpec(NamedTuple):
    """The contents and file name of one table or figure."""

    kind: str
    scenario: str | None  # None if the artifact spans all scenarios
    subject: str  # a method, a learner, an estimand, or the name of the x axis
    cells: Sequence[CellKey]
    estimands: Sequence[str] = ()
    x_parameters: Sequence[str] = ()
    column_count: int = 1
    stem: str = ""
    page_number: int = 1
    page_count: int = 1
    is_supplementary: bool = False  # drawn only for a manuscript

    @property
    def directory(self) -> str:
        return "tables" if self.kind in TABLE_KINDS else "figures"

    @property
    def files(self) -> list[str]:
        """The output paths, relative to the results directory."""
        suffixes = ("csv", "md", "tex") if self.kind in TABLE_KINDS else ("png", "pdf")
        return [f"{self.directory}/{self.stem}.{suffix}" for suffix in suffixes]


type _Pages = list[ArtifactSpec]


def list_artifacts(study: dict[str, Any], include_supplementary: bool = False) -> list[ArtifactSpec]:
    """Return the tables and figures of the resolved `study`, each with a unique file stem.

    A supplementary figure repeats what another figure shows, or has too little data to be worth drawing in every run.
    """
    resolved_study, lead_scenario = ResolvedStudy(study), paper.get_lead_scenario(study)
    scenarios = sorted(study["scenarios"], key=lambda name: name != lead_scenario)
    cells = {scenario: list_cells(resolved_study, scenario) for scenario in scenarios}
    paginated = [pages for name in scenarios for pages in _iter_scenario_tables(resolved_study, cells[name])]
    paginated += [pages for name in scenarios for pages in _iter_scenario_figures(resolved_study, cells[name])]
    if len(scenarios) > 1:
        paginated += _iter_overview_artifacts(resolved_study, [cells[name] for name in study["scenarios"]])
    all_cells = [cell for name in study["scenarios"] for cell in cells[name]]
    paginated.append([ArtifactSpec("diagnostics", None, "", all_cells, resolved_study.estimands)])
    paginated.append(_paginate_nested_loop(resolved_study, all_cells))

    artifacts: dict[str, ArtifactSpec] = {}
    for pages in filter(None, paginated):
        stem = _make_stem(pages[0], lead_scenario)
        suffixes = ["", *(f"-{index + 1}" for index in range(1, len(pages)))]
        # Names that differ only in case or punctuation would map to the same file.
        if any(f"{stem}{suffix}".lower() in artifacts for suffix in suffixes):
            stem += "-" + hashlib.sha256(repr(_list_stem_parts(pages[0])).encode()).hexdigest()[:6]
        listed_count = sum(include_supplementary or not page.is_supplementary for page in pages)
        page_number = 0
        for page, suffix in zip(pages, suffixes, strict=True):
            page_number += include_supplementary or not page.is_supplementary
            artifacts[f"{stem}{suffix}".lower()] = page._replace(
                stem=stem + suffix, page_number=page_number, page_count=listed_count
            )
    return [artifact for artifact in artifacts.values() if include_supplementary or not artifact.is_supplementary]


def list_cells(resolved_study: ResolvedStudy, scenario: str) -> list[CellKey]:
    """Return the cells of `scenario`, ordered by learner and then by grid point, with `n` varying fastest."""
    names = sorted(resolved_study.get_grid(scenario), key=lambda name: name == "n")
    points = sorted(tuple(select_values(point, names).items()) for point in resolved_study.list_grid_points(scenario))
    variants = list_scenario_variants(resolved_study, scenario)
    return [CellKey(scenario, point, variant) for variant in variants for point in points]


def list_scenario_variants(resolved_study: ResolvedStudy, scenario: str) -> list[Variant]:
    """Return the learner variants that run in `scenario`."""
    variants = []
    for columns in resolved_study.list_variants(scenario):
        settings = select_values(columns, resolved_study.get_sweep(columns["learner"]))
        variants.append(Variant(columns["learner"], tuple(settings.items())))
    return variants


def get_baseline_cell(resolved_study: ResolvedStudy, cell: CellKey) -> CellKey:
    """Return the cell of the scenario's first learner at the grid point of `cell`."""
    return cell._replace(variant=list_scenario_variants(resolved_study, cell.scenario)[0])


def list_unique_variants(cells: Iterable[CellKey]) -> list[Variant]:
    return list(dict.fromkeys(cell.variant for cell in cells))


def group_by[T, K: Hashable](items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """Group `items` by `key`, in order of first appearance."""
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def find_largest_cell(cells: Iterable[CellKey]) -> CellKey:
    """Return the first cell with the maximum `n`, which represents its scenario in summaries."""
    return max(cells, key=lambda cell: cell.values["n"])


def list_loop_parameters(cells: Iterable[CellKey]) -> list[str]:
    """Return the grid parameters that vary within a scenario, with `n` last."""
    scenario_cells = group_by(cells, lambda cell: cell.scenario).values()
    names = (name for group in scenario_cells for name in _list_varying_names(cell.point for cell in group))
    return sorted(dict.fromkeys(names), key=lambda name: name == "n")


def get_count_at(setting: Any, cell: CellKey) -> int | None:
    """Return a count of the resolved study, which may be absent or a mapping by sample size, at the `n` of `cell`."""
    return setting.get(str(int(cell.values["n"])), setting.get("default")) if isinstance(setting, dict) else setting


def _count_planned_replicates(study: dict[str, Any], cell: CellKey) -> int:
    settings = (
        study["scenarios"][cell.scenario].get("replicates") or study["replicates"],
        study["learners"][cell.variant.learner].get("replicates"),
    )
    return min(count for setting in settings if (count := get_count_at(setting, cell)) is not None)


def _list_stem_parts(artifact: ArtifactSpec) -> list[str]:
    if artifact.kind in ("diagnostics", "loop"):
        return ["nested", "loop"] if artifact.kind == "loop" else [artifact.kind]
    if artifact.scenario is None:
        subject = "density" if artifact.kind == "shapes" else artifact.subject.replace("-", "minus").rstrip(")")
        return ["overview", subject]
    if artifact.kind == "table":
        return [artifact.scenario, artifact.subject]
    return [artifact.scenario, artifact.kind, artifact.subject]


def _make_stem(artifact: ArtifactSpec, lead_scenario: str) -> str:
    """Return the paper's name for `artifact` if it has one, and otherwise a sanitized descriptive name."""
    paper_name = paper.ARTIFACT_NAMES.get((artifact.kind, artifact.subject))
    if paper_name and artifact.scenario == lead_scenario:
        return paper_name
    return "-".join(re.sub(r"[^A-Za-z0-9_]+", "_", part)[:100] for part in _list_stem_parts(artifact) if part)


def _iter_scenario_tables(resolved_study: ResolvedStudy, cells: list[CellKey]) -> Iterator[_Pages]:
    """Yield each table of the scenario that `cells` belong to."""
    base = ArtifactSpec("table", cells[0].scenario, "", cells, resolved_study.estimands)
    for method in resolved_study.method_names:
        yield [base._replace(subject=method)]
    if len(resolved_study.method_names) > 1:
        yield [base._replace(kind="methods")]
    if compared_cells := [cell for cell in cells if cell.variant != cells[0].variant]:
        yield [base._replace(kind="learners", cells=compared_cells)]


def _iter_scenario_figures(resolved_study: ResolvedStudy, cells: list[CellKey]) -> Iterator[_Pages]:
    """Yield the pages of each figure of the scenario that `cells` belong to.

    The overview figures show every scenario, so most figures of all but the lead scenario are supplementary.
    """
    study, scenario = resolved_study.study, cells[0].scenario
    is_lead = scenario == paper.get_lead_scenario(study)
    base = ArtifactSpec("truth", scenario, "", cells, resolved_study.estimands, is_supplementary=not is_lead)
    if point := paper.find_truth_point(study["scenarios"][scenario]):
        yield [base._replace(cells=[next(cell for cell in cells if dict(cell.point) == to_columns(point))])]
    shows_all_densities = len(study["scenarios"]) == 1 and _has_distribution_estimand(resolved_study)
    for method in resolved_study.method_names:
        is_drawn = shows_all_densities or (is_lead and ("density", method) in paper.ARTIFACT_NAMES)
        yield _paginate_densities(base._replace(kind="density", subject=method, is_supplementary=not is_drawn))
    yield from _iter_score_figures(resolved_study, base)
    for learner, learner_cells in group_by(cells, lambda cell: cell.variant.learner).items():
        pages = _paginate_zip_plots(resolved_study, base._replace(kind="zip", subject=learner, cells=learner_cells))
        yield [
            page._replace(
                is_supplementary=not is_lead
                or all(_count_planned_replicates(study, cell) < _MIN_ZIP_REPLICATES for cell in page.cells)
            )
            for page in pages
        ]


def _iter_score_figures(resolved_study: ResolvedStudy, base: ArtifactSpec) -> Iterator[_Pages]:
    """Yield the pages of each figure of scores, or of paired differences, against a parameter that varies.

    The figures against different grid parameters show the same scores, so all but the longest axis are supplementary.
    """
    cells, min_point_count = base.cells, _MIN_TREND_POINTS if base.is_supplementary else 2

    def count_points(names: Sequence[str]) -> int:
        return len({tuple(cell.values[name] for name in names) for cell in cells if names[0] in cell.values})

    grid_axes = _find_grid_axes(cells)
    swept_axes = {name: [name] for name in _list_varying_names(cell.variant.settings for cell in cells)}
    main_axis = max(reversed(grid_axes), key=lambda subject: count_points(grid_axes[subject]), default=None)
    compared_cells = [cell for cell in cells if cell.variant != cells[0].variant]
    for subject, names in (grid_axes | swept_axes).items():
        is_drawn = (subject == main_axis or subject in swept_axes) and count_points(names) >= min_point_count
        figure = base._replace(kind="performance", subject=subject, x_parameters=names, is_supplementary=not is_drawn)
        yield _paginate_scores(resolved_study, figure)
        if compared_cells and subject == next(reversed(grid_axes), None):
            paired = figure._replace(kind="paired", cells=compared_cells, is_supplementary=base.is_supplementary)
            yield _paginate_scores(resolved_study, paired)


def _has_distribution_estimand(resolved_study: ResolvedStudy) -> bool:
    """Return True if some estimand depends on the estimated distribution of the ITE."""
    return any(resolved_study.get_estimand(name).needs_distribution for name in resolved_study.estimands)


def _iter_overview_artifacts(resolved_study: ResolvedStudy, scenario_cells: list[list[CellKey]]) -> Iterator[_Pages]:
    """Yield the pages of each table and figure that spans all scenarios."""
    cells = list(itertools.chain.from_iterable(scenario_cells))
    base = ArtifactSpec("overview", None, "", cells, resolved_study.estimands)
    yield [base]
    row_count = min(_MAX_OVERVIEW_ROWS, math.ceil(_MAX_OVERVIEW_POINTS / len(resolved_study.methods)))
    pages = _paginate_cells(resolved_study, cells, row_count)
    # A learner that runs in one scenario only is already shown in that scenario's figures.
    pages = [
        page for page in pages if len({cell.scenario for cell in cells if cell.variant == page[0].variant}) > 1
    ] or pages
    for estimand in resolved_study.estimands:
        yield [base._replace(kind="across", subject=estimand, cells=page, estimands=[estimand]) for page in pages]
    column_count = _MAX_PANEL_COLUMNS - 1
    base = base._replace(is_supplementary=not _has_distribution_estimand(resolved_study))
    largest_cells = map(find_largest_cell, scenario_cells)
    yield [
        base._replace(kind="shapes", cells=page, column_count=min(column_count, len(page)))
        for page in itertools.batched(largest_cells, column_count * _MAX_PANEL_ROWS, strict=False)
    ]


def _list_varying_names(parameter_sets: Iterable[Parameters]) -> list[str]:
    """Return the parameter names that take more than one value."""
    values_by_name: dict[str, set[Value]] = {}
    for name, value in itertools.chain.from_iterable(parameter_sets):
        values_by_name.setdefault(name, set()).add(value)
    return [name for name, values in values_by_name.items() if len(values) > 1]


def _find_grid_axes(cells: Sequence[CellKey]) -> dict[str, list[str]]:
    """Map each x axis to its grid parameters. If no parameter varies independently, they share one axis."""
    names = _list_varying_names(cell.point for cell in cells)
    independent_names = [name for name in names if len({cell.drop_parameters([name]) for cell in cells}) < len(cells)]
    return {name: [name] for name in independent_names} or ({"cells": names} if names else {})


def _paginate_densities(artifact: ArtifactSpec) -> _Pages:
    """Split a density figure, which has one panel per grid point, into pages."""
    points = list(dict.fromkeys(cell.point for cell in artifact.cells))
    names = _list_varying_names(points)
    column_count = len({dict(point)[names[-1]] for point in points}) if names else 1
    if column_count > _MAX_PANEL_COLUMNS:
        column_count = _MAX_PANEL_COLUMNS - 1
    return [
        artifact._replace(
            cells=[cell for cell in artifact.cells if cell.point in page_points and cell.variant in variants],
            column_count=column_count,
        )
        for variants in itertools.batched(list_unique_variants(artifact.cells), _MAX_LEARNERS_PER_PANEL, strict=False)
        for page_points in itertools.batched(points, _MAX_PANEL_ROWS * column_count, strict=False)
    ]


def _paginate_scores(resolved_study: ResolvedStudy, artifact: ArtifactSpec) -> _Pages:
    """Split a score figure, which has one row per score and one column per off-axis parameter value, into pages."""
    cells = [cell for cell in artifact.cells if artifact.x_parameters[0] in cell.values]
    columns = group_by(cells, lambda cell: cell.drop_parameters(artifact.x_parameters))
    return [
        artifact._replace(cells=[cell for column in page for cell in columns[column]], estimands=estimands)
        for page in _paginate_cells(resolved_study, list(columns), _MAX_SCORE_COLUMNS)
        for estimands in _paginate_estimands(
            resolved_study, _MAX_SCORE_ROWS if len(page) > 1 else 3 * (_MAX_PANEL_ROWS + 1)
        )
    ]


def _paginate_nested_loop(resolved_study: ResolvedStudy, cells: list[CellKey]) -> _Pages:
    """Return the pages of the nested-loop plot of each scenario's first learner, if at least two factors vary."""
    scenario_cells = [
        [cell for cell in group if cell.variant == group[0].variant]
        for group in group_by(cells, lambda cell: cell.scenario).values()
    ]
    if (len(scenario_cells) > 1) + len(list_loop_parameters(cells)) < 2:
        return []
    is_supplementary = sum(map(len, scenario_cells)) < _MIN_LOOP_CELLS
    row_count = max(3, min(_MAX_SCORE_ROWS, _MAX_LOOP_LINES // len(resolved_study.methods)))
    return [
        ArtifactSpec("loop", None, "", page, estimands, is_supplementary=is_supplementary)
        for page in pack_groups(scenario_cells, _MAX_LOOP_CELLS)
        for estimands in _paginate_estimands(resolved_study, row_count)
    ]


def _paginate_estimands(resolved_study: ResolvedStudy, page_size: int) -> list[list[str]]:
    """Split the estimands into pages of at most `page_size` scores."""
    scores = [[name] * (3 if resolved_study.get_estimand(name).has_truth else 1) for name in resolved_study.estimands]
    return [list(dict.fromkeys(page)) for page in pack_groups(scores, page_size)]


def _paginate_zip_plots(resolved_study: ResolvedStudy, artifact: ArtifactSpec) -> _Pages:
    """Split zip plots into pages. A cell takes one row of panels if that fits, and otherwise some per estimand."""
    estimands = [name for name in artifact.estimands if resolved_study.get_estimand(name).has_truth]
    if not estimands:
        return []
    method_count, cells = len(resolved_study.methods), sorted(artifact.cells, key=lambda cell: cell.values["n"])
    estimands_per_page, cells_per_page = len(estimands), _MAX_PANEL_ROWS - 1
    if method_count * len(estimands) > MAX_ZIP_COLUMNS:
        capacity = max(1, _MAX_PANEL_ROWS // math.ceil(method_count / MAX_ZIP_COLUMNS))
        estimands_per_page = min(capacity, len(estimands))
        cells_per_page = capacity // estimands_per_page
    return [
        artifact._replace(cells=page_cells, estimands=page_estimands)
        for page_cells in itertools.batched(cells, cells_per_page, strict=False)
        for page_estimands in itertools.batched(estimands, estimands_per_page, strict=False)
    ]


def _paginate_cells(resolved_study: ResolvedStudy, cells: Sequence[CellKey], page_size: int) -> list[list[CellKey]]:
    """Split `cells` into pages of at most `page_size`.

    Learners with different replicate limits never share a page, where Monte Carlo error would look like a difference.
    """
    learners = resolved_study.study["learners"]
    cells_by_limit = group_by(cells, lambda cell: repr(learners[cell.variant.learner].get("replicates")))
    return [
        page
        for group in cells_by_limit.values()
        for page in pack_groups(group_by(group, lambda cell: cell.variant).values(), page_size)
    ]


def pack_groups[T](groups: Iterable[list[T]], page_size: int) -> list[list[T]]:
    """Pack `groups` into pages in order, splitting a group only if it exceeds `page_size`."""
    pages: list[list[T]] = []
    for group in groups:
        if pages and len(pages[-1]) + len(group) <= page_size:
            pages[-1] += group
        else:
            pages += map(list, itertools.batched(group, page_size, strict=False))
    return pages
