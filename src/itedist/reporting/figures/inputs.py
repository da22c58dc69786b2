"""The inputs of each figure, which determine without drawing whether it is empty or has changed."""

import functools
import hashlib
import importlib.metadata
import itertools
from collections.abc import Iterator
from pathlib import Path

from itedist.fileio import hash_file
from itedist.reporting.artifacts import DENSITY_KINDS, ArtifactSpec
from itedist.reporting.index import Columns, ResultsIndex
from itedist.study import paper

EFFECT_CURVES, OUTCOME_CURVES = ("ITE", "CATE"), ("Y0", "Y1", "Y|A=0", "Y|A=1")


def has_plottable_data(index: ResultsIndex, artifact: ArtifactSpec) -> bool:
    """Return False if the figure `artifact` would contain no estimate."""
    cells = artifact.cells
    if artifact.kind == "density":
        return index.has_density(cells, artifact.subject)
    if artifact.kind in DENSITY_KINDS:  # these always show a true density
        return True
    if artifact.kind == "zip":
        rows = index.list_summary_rows(cells, index.methods, artifact.estimands)
        return any(row["coverage_replicates"] for row in rows)
    get_score = functools.partial(index.get_difference, "learner") if artifact.kind == "paired" else index.get_score
    return any(
        not get_score(cell, method, estimand, metric).is_missing
        for estimand in artifact.estimands
        for cell, method, metric in itertools.product(cells, index.methods, index.list_metrics(cells, estimand))
    )


def hash_figure_inputs(index: ResultsIndex, artifact: ArtifactSpec) -> str:
    """Return a digest of the data, the labels and the code that draw the figure `artifact`.

    Whatever a plotting function reads from `index` must be hashed here, or its figure can become stale.
    """
    inputs = _hash_plotting_code(), artifact, _list_labels(index, artifact), _list_scalar_inputs(index, artifact)
    digest = hashlib.sha256(repr(inputs).encode())
    for columns in _iter_array_inputs(index, artifact):
        for name, column in columns.items():
            digest.update(f"{name}:{len(column)}".encode())
            digest.update(column.astype(float).tobytes())
    return digest.hexdigest()


@functools.cache
def _hash_plotting_code() -> str:
    source_paths = [*sorted(Path(__file__).parents[1].rglob("*.py")), Path(paper.__file__)]
    return repr([importlib.metadata.version("matplotlib"), *map(hash_file, source_paths)])


def _list_labels(index: ResultsIndex, artifact: ArtifactSpec) -> list[str]:
    labels, cells = index.labels, artifact.cells
    return [
        *index.methods,
        *map(labels.format_method, index.methods),
        *map(labels.format_estimand, artifact.estimands),
        *labels.format_distinct_keys(cells),
        *(labels.format_scenario(cell.scenario) for cell in cells),
        *(labels.format_variant(cell.variant) for cell in cells),
        *(labels.format_parameters(cell.point) for cell in cells),
    ]


def _list_scalar_inputs(index: ResultsIndex, artifact: ArtifactSpec) -> list[object]:
    """Return the counts, flags and scores that the figure shows."""
    cells, methods, estimands = artifact.cells, index.methods, artifact.estimands
    inputs: list[object] = [index.level, *map(index.is_finished, cells)]
    if artifact.kind in DENSITY_KINDS:
        inputs.append(index.runs_paper_scenario)
        inputs += [index.count_replicates(cell, method) for cell in cells for method in methods]
        inputs += [row["truth"] for row in index.list_summary_rows(cells, methods[:1], estimands)]
    else:
        inputs += index.list_summary_rows(cells, methods, estimands)
    if artifact.kind == "paired":
        inputs += [index.get_comparison_row("learner", *keys) for keys in itertools.product(cells, methods, estimands)]
    return inputs


def _iter_array_inputs(index: ResultsIndex, artifact: ArtifactSpec) -> Iterator[Columns]:
    """Yield the densities and per-replicate estimates that the figure shows."""
    for cell in artifact.cells:
        match artifact.kind:
            case "truth":
                yield from (index.get_true_density(cell, curve) for curve in EFFECT_CURVES + OUTCOME_CURVES)
            case "density" | "shapes":
                yield index.get_true_density(cell)
                methods = [artifact.subject] if artifact.kind == "density" else index.methods
                yield from (index.get_density(cell, method) for method in methods)
            case "zip":
                for method, estimand in itertools.product(index.methods, artifact.estimands):
                    estimates = index.get_estimates(cell, method, estimand)
                    yield {name: estimates[name] for name in ("lower", "upper", "stopped")}
