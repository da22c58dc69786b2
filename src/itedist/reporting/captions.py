"""Titles and notes of tables and figures."""

import itertools
import math
import re
from collections.abc import Sequence

from itedist.estimation.intervals import count_min_resamples
from itedist.reporting.artifacts import (
    DENSITY_KINDS,
    TABLE_KINDS,
    ArtifactSpec,
    get_baseline_cell,
    list_unique_variants,
)
from itedist.reporting.formatting import format_number, join_words
from itedist.reporting.index import COVERAGE_TOLERANCE, ResultsIndex
from itedist.reporting.labels import FOREST_METHODS_LABEL, format_count_range, format_level, join_nonempty
from itedist.reporting.missing import MissingReason, describe_missing_scores
from itedist.reporting.tables import UNDERCOVERAGE_MARK, Block

_TITLES = {
    "table": "{method}: performance",
    "methods": "Comparison of the methods",
    "learners": "Paired differences between learners",
    "overview": "Comparison of the methods in every scenario",
    "diagnostics": "Precision, confidence intervals and CPU time of each method",
    "truth": "True densities at ρ = 0",
    "density": "{method}: density of the individual effect",
    "performance": "Performance against {x_label}",
    "paired": "Paired differences between learners against {x_label}",
    "zip": "Zip plot of the confidence intervals of the learner {learner}",
    "across": "{estimand}: performance in every scenario",
    "shapes": "Density of the individual effect in every scenario",
    "loop": "Nested-loop plot of the scores",
}
_ABBREVIATIONS = {"CATE": "conditional average treatment effect", "ITE": "individual treatment effect"}
_CELL_DEFINITION = "A cell is one simulation setting, fitted with one learner (a choice of forest and its settings)."
_MSE_DEFINITION = "MSE is the mean squared error."
_COUNT_DEFINITION = "R is the number of replicates (simulated data sets) that were scored."
_MCSE_NOTE = "Monte Carlo standard errors (MCSE) are in parentheses."
_METHODS_NOTE = (
    "An arrow (↓ or ↑) marks a mean, MSE or coverage that is clearly lower or higher than that of {reference} on the "
    "same replicates. " + _MCSE_NOTE
)
_ERROR_BAR_NOTE = "The bars are 95% Monte Carlo intervals. {coverage_axis}"
_PAIRED_NOTE = "Each value is a learner’s score minus that of {first}, over the replicates that both have."
_EXPLANATIONS = {
    "table": _MCSE_NOTE,
    "methods": _METHODS_NOTE,
    "overview": _METHODS_NOTE,
    "learners": _PAIRED_NOTE + " An arrow (↓ or ↑) marks a clear difference. " + _MCSE_NOTE,
    "diagnostics": _MCSE_NOTE,
    "truth": "ITE is the individual treatment effect, and CATE is its mean given the features. Y0 and Y1 are the "
    "potential outcomes, and Y|A=0 and Y|A=1 are the observed outcomes of the untreated and the treated. The densities "
    "come from at least a million simulated individuals.",
    "density": "ITE is the individual treatment effect. Each estimated density is a mean over R replicates (simulated "
    "data sets). The band spans the pointwise 2.5th to 97.5th percentiles, and is cut off at twice the highest line.",
    "performance": _ERROR_BAR_NOTE,
    "paired": _PAIRED_NOTE + " Δ denotes this difference, and the bars are its 95% Monte Carlo intervals.",
    "zip": "Each horizontal line is one replicate’s {level} confidence interval, shifted so that the true value is 0. "
    "The intervals are ranked by the distance of their center from 0, relative to their width. If they are valid, only "
    "those above the dashed line fail to cover. Each panel states the coverage and the number of intervals.",
    "across": _ERROR_BAR_NOTE,
    "shapes": "ITE is the individual treatment effect. Each estimated density is a mean over R replicates (simulated "
    "data sets), for the scenario’s first learner at its largest n, and is cut off at 2.5 times the true peak.",
    "loop": "Each step is one cell of a scenario’s first learner, and the staircases at the top identify it. "
    "{coverage_axis} The tables give the Monte Carlo standard errors.",
}
# Each applies to a table that has the heading.
_HEADING_NOTES = {
    "With CI": "“With CI” counts the replicates that have {level} confidence intervals. An analytic "
    "interval, unlike a bootstrap interval, is available in all R replicates.",
    "At boundary": "“At boundary” is the proportion of estimates at a limit of the possible range, such as an SD of 0.",
    "Withheld": "“Withheld” counts the replicates whose estimate failed the method’s own checks and is not scored.",
    "Empirical SE": "The empirical SE is the standard deviation of the estimates.",
    "Bias-eliminated coverage": "Bias-eliminated coverage is the proportion of intervals that cover the mean estimate.",
    "Rejection rate": "The rejection rate is the proportion of intervals that exclude 0: the type I error rate if the "
    "true value is 0, and otherwise the power.",
    "Seconds": "A method’s CPU time includes the shared causal forest. Any other model that methods share is "
    "counted only for the first of them.",
}
_UNPAIRED_KINDS = ("table", "methods", "overview", "density", "performance")
_MAX_LISTED_CELLS = 3


def format_title(index: ResultsIndex, artifact: ArtifactSpec) -> str:
    """Return the title of `artifact`, without a table or figure number."""
    labels, template = index.labels, _TITLES[artifact.kind]
    formatters = {"method": labels.format_method, "learner": labels.format_learner, "estimand": labels.format_estimand}
    fields = {name: formatter(artifact.subject) for name, formatter in formatters.items() if f"{{{name}}}" in template}
    title = template.format(x_label=" and ".join(map(labels.format_column, artifact.x_parameters)), **fields)
    if artifact.scenario is not None:
        title += f", scenario {labels.format_scenario(artifact.scenario)}"
    variants = list_unique_variants(artifact.cells)
    if artifact.kind in ("performance", "paired", "across") and len(variants) == 1 < len(index.study["learners"]):
        title += f", learner {labels.format_variant(variants[0])}"
    return f"{title} ({artifact.page_number} of {artifact.page_count})" if artifact.page_count > 1 else title


def format_numbered_title(index: ResultsIndex, artifact: ArtifactSpec) -> str:
    """Return the title of `artifact`, prefixed with its number in the paper if it has one."""
    title = format_title(index, artifact)
    match = re.fullmatch(r"(table|figure)(\d)", artifact.stem)
    return f"{match[1].title()} {match[2]}. {title}" if match else title


def format_note(
    index: ResultsIndex, artifact: ArtifactSpec, blocks: Sequence[Block] = (), is_standalone: bool = True
) -> str:
    """Return the note that explains `artifact` and states its replicate counts. `blocks` are a table's contents.

    Unless `is_standalone`, it omits the definitions and the study's description, which the report gives once.
    """
    kind, explanation = artifact.kind, _format_explanation(index, artifact)
    if kind == "truth":
        return join_nonempty([explanation, _describe_atoms(index, artifact)], " ")
    sentences = _list_definitions(index, artifact) if is_standalone else []
    if common_keys := index.labels.format_common_keys(artifact.cells):
        sentences.append(f"All cells shown have {common_keys}.")
    sentences.append(explanation)
    if kind in DENSITY_KINDS:
        sentences.append(_describe_atoms(index, artifact))
    else:
        sentences += [*_describe_table_contents(index, blocks), *describe_withheld_truths(index, artifact)]
    if kind == "table":
        sentences += [_describe_true_values(index, artifact), *describe_boundary_estimates(index, artifact)]
    elif kind == "density" and len(list_unique_variants(artifact.cells)) > 1:
        sentences.append("The band is that of the first learner, and R is given for each learner in turn.")
    elif kind == "zip" and any(index.get_plan(cell)["stop_early"] for cell in artifact.cells):
        sentences.append("Intervals from bootstraps that stopped early have imprecise limits, and are not drawn.")
    elif kind in ("performance", "paired", "across", "loop"):
        sentences.append(_describe_missing_points(index, artifact))
    if kind in _UNPAIRED_KINDS and _has_unequal_replicate_counts(index, artifact):
        sentences.append("The learners have unequal replicate counts, so compare them by their paired differences.")
    sentences += [*_describe_design(index, artifact), _describe_failures(index, artifact)]
    if kind in TABLE_KINDS:
        cells = list(artifact.cells)
        if kind == "learners":
            cells += [get_baseline_cell(index.resolved_study, cell) for cell in artifact.cells]
        sentences += describe_missing_scores(index, cells, _list_methods(index, artifact), artifact.estimands)
    if unfinished_count := sum(not index.is_finished(cell) for cell in artifact.cells):
        sentences.append(
            f"Fits are missing in {unfinished_count} of {len(artifact.cells)} cells (marked *); "
            "run the study again to finish them."
        )
    return join_nonempty([*sentences, index.study["description"] if is_standalone else ""], " ")


def format_glossary(index: ResultsIndex, estimands: Sequence[str]) -> str:
    """Return the definitions of `estimands`, of the abbreviations in their labels, and of a shared method label."""
    labels, definitions = index.labels, list(map(index.get_estimand, estimands))
    words = {word for estimand in definitions for word in re.findall(r"\w+", estimand.label)}
    sentences = [f"{name} is the {meaning}." for name, meaning in _ABBREVIATIONS.items() if name in words]
    sentences += [f"{estimand.label} is {estimand.description.rstrip('.')}." for estimand in definitions]
    if labels.format_method_group(labels.forest_methods) == FOREST_METHODS_LABEL:
        names = join_words(map(labels.format_method, labels.forest_methods))
        sentences.append(f"“{FOREST_METHODS_LABEL}” stands for {names} where their estimates are identical.")
    return " ".join(sentences)


def describe_withheld_estimates(index: ResultsIndex, artifact: ArtifactSpec) -> list[str]:
    """Return a sentence for each method and estimand with the number of replicates that the method withheld."""
    labels, sentences = index.labels, []
    for method, estimand in itertools.product(_list_methods(index, artifact), artifact.estimands):
        rows = index.list_summary_rows(artifact.cells, [method], [estimand])
        if counts := [row["withheld"] for row in rows if row["withheld"]]:
            total = sum(row["withheld"] + row["replicates"] for row in rows)
            sentences.append(
                f"{labels.format_method(method)} withheld its estimate of {labels.format_estimand(estimand)} in "
                f"{sum(counts)} of {total} replicates (in {len(counts)} of {len(rows)} cells), which are not scored."
            )
    return sentences


def describe_withheld_truths(index: ResultsIndex, artifact: ArtifactSpec) -> list[str]:
    """Return a sentence for each estimand and reason for which a true value is withheld."""
    labels, sentences = index.labels, []
    for estimand in artifact.estimands:
        cells_by_reason: dict[str, list[str]] = {}
        for cell in artifact.cells:
            if reason := index.get_withheld_reason(cell, estimand):
                scenario = labels.format_scenario(cell.scenario) if artifact.scenario is None else ""
                cell_label = join_nonempty([scenario, labels.format_parameters(cell.point)])
                cells_by_reason.setdefault(reason, []).append(cell_label)
        for reason, cell_labels in cells_by_reason.items():
            unique_labels = list(dict.fromkeys(cell_labels))
            listing = "; ".join(unique_labels[:_MAX_LISTED_CELLS])
            if len(unique_labels) > _MAX_LISTED_CELLS:
                listing += f"; and {len(unique_labels) - _MAX_LISTED_CELLS} more"
            sentences.append(
                f"No true value of {labels.format_estimand(estimand)} is available ({listing}): {reason.rstrip('.')}."
            )
    return sentences


def describe_boundary_estimates(index: ResultsIndex, artifact: ArtifactSpec) -> list[str]:
    """Return a sentence for each estimand and method on the cell with the highest proportion of boundary estimates."""
    labels, sentences = index.labels, []
    cell_labels = dict(zip(artifact.cells, labels.format_distinct_keys(artifact.cells), strict=True))
    for estimand in artifact.estimands:
        for method in _list_methods(index, artifact):
            scores = {cell: index.get_score(cell, method, estimand, "at_boundary") for cell in artifact.cells}
            if affected := [(cell, score) for cell, score in scores.items() if score.value > 0]:
                cell, score = max(affected, key=lambda item: item[1].value)
                count = round(score.value * score.replicate_count)
                location = f" ({cell_labels[cell]})" if cell_labels[cell] else ""
                sentences.append(
                    f"The estimate of {labels.format_estimand(estimand)} by {labels.format_method(method)} is at a "
                    f"limit of its possible range in {'up to ' if len(affected) > 1 else ''}{count} of "
                    f"{score.replicate_count} replicates{location}."
                )
    return sentences


def _format_explanation(index: ResultsIndex, artifact: ArtifactSpec) -> str:
    labels = index.labels
    score_names = index.list_score_names(artifact.cells, artifact.estimands, only_available=True)
    coverage_axis = (
        f"The coverage axis is stretched toward 1, and its line marks the nominal level of {format_level(index.level)}."
    )
    text = _EXPLANATIONS[artifact.kind].format(
        reference=labels.format_method(index.resolved_study.reference),
        first=labels.format_variant(get_baseline_cell(index.resolved_study, artifact.cells[0]).variant),
        level=format_level(index.level),
        coverage_axis=coverage_axis if any(itertools.starmap(index.is_coverage, score_names)) else "",
    )
    return " ".join(text.split())


def _list_definitions(index: ResultsIndex, artifact: ArtifactSpec) -> list[str]:
    """Return the definitions of the terms that `artifact` and its note use."""
    if artifact.kind in DENSITY_KINDS:
        return [_CELL_DEFINITION]
    metrics = {metric for _, metric in index.list_score_names(artifact.cells, artifact.estimands)}
    return [
        format_glossary(index, artifact.estimands),
        _MSE_DEFINITION if "mse" in metrics and artifact.kind not in ("zip", "diagnostics") else "",
        _CELL_DEFINITION,
        _COUNT_DEFINITION if artifact.kind in TABLE_KINDS else "",
    ]


def _describe_table_contents(index: ResultsIndex, blocks: Sequence[Block]) -> list[str]:
    """Return a sentence for each special heading and mark that occurs in `blocks`."""
    entries = [entry for block in blocks for row in block.rows for entry in row.entries]
    headings = {heading for block in blocks for heading in (*block.keys, *(name for name, _ in block.groups))}
    level, sentences = format_level(index.level), []
    if any(entry.error.startswith("[") for entry in entries):
        sentences.append("A proportion of 0 or 1 has a 95% Wilson interval in brackets instead.")
    sentences += [note.format(level=level) for heading, note in _HEADING_NOTES.items() if heading in headings]
    if any(" ".join(entry) == MissingReason.STOPPED_EARLY for entry in entries):
        sentences.append("To fill the entries that stopped early, set the bootstrap’s stop_early to false.")
    if any(entry.value.endswith(UNDERCOVERAGE_MARK) for entry in entries):
        sentences.append(
            f"The sign “{UNDERCOVERAGE_MARK}” marks a coverage that is clearly below "
            f"{index.level - COVERAGE_TOLERANCE:g}, where the nominal level is {index.level:g}."
        )
    return sentences


def _describe_missing_points(index: ResultsIndex, artifact: ArtifactSpec) -> str:
    has_gap = any(
        not math.isfinite(row[metric])
        for estimand, metric in index.list_score_names(artifact.cells, artifact.estimands)
        for row in index.list_summary_rows(artifact.cells, index.methods, [estimand])
    )
    return "Missing and infinite scores are not drawn; the tables explain them." if has_gap else ""


def _list_methods(index: ResultsIndex, artifact: ArtifactSpec) -> list[str]:
    return [artifact.subject] if artifact.kind in ("table", "density") else index.methods


def _describe_atoms(index: ResultsIndex, artifact: ArtifactSpec) -> str:
    has_atoms = any(index.get_true_density(cell)["atom"].any() for cell in artifact.cells)
    return "A vertical arrow is a point mass, labeled with its probability." if has_atoms else ""


def _describe_true_values(index: ResultsIndex, artifact: ArtifactSpec) -> str:
    """Return a sentence with the range of each estimand's true values."""
    ranges = []
    for estimand in artifact.estimands:
        rows = index.list_summary_rows(artifact.cells, index.methods[:1], [estimand])
        if truths := sorted(row["truth"] for row in rows if not math.isnan(row["truth"])):
            limits = dict.fromkeys(format_number(limit, "z.3f") for limit in (truths[0], truths[-1]))
            ranges.append(f"{' to '.join(limits)} for {index.labels.format_estimand(estimand)}")
    return f"The true value is {join_words(ranges)}." if ranges else ""


def _has_unequal_replicate_counts(index: ResultsIndex, artifact: ArtifactSpec) -> bool:
    """Return True if two learners have different replicate counts at the same grid point."""
    counts = {(cell.scenario, cell.point, index.count_replicates(cell, index.methods[0])) for cell in artifact.cells}
    points = {(cell.scenario, cell.point) for cell in artifact.cells}
    return len(list_unique_variants(artifact.cells)) > 1 and len(counts) > len(points)


def _describe_design(index: ResultsIndex, artifact: ArtifactSpec) -> list[str]:
    """Return sentences with the replicate, tree and resample counts."""
    plans = [index.get_plan(cell) for cell in artifact.cells]
    methods = _list_methods(index, artifact)
    replicates = format_count_range(index.count_replicates(cell, name) for cell in artifact.cells for name in methods)
    trees = format_count_range(plan["trees"] for plan in plans)
    sentences = [
        f"The cells shown are from the study {index.study['name']}, with {replicates} replicates each and {trees} "
        "trees per forest."
    ]
    bootstrap_plans = [plan for plan in plans if plan["resamples"] and plan["bootstrapped"]]
    if bootstrap_plans and artifact.kind not in DENSITY_KINDS:
        resamples, bootstrapped = (
            format_count_range(plan[name] for plan in bootstrap_plans) for name in ("resamples", "bootstrapped")
        )
        stopping = ", with early stopping" if any(plan["stop_early"] for plan in bootstrap_plans) else ""
        sentences.append(
            f"Where a cell has a bootstrap, it draws {resamples} resamples of each of {bootstrapped} replicates"
            f"{stopping}."
        )
        if min(plan["resamples"] for plan in bootstrap_plans) < (min_count := count_min_resamples(index.level)):
            sentences.append(
                f"With fewer than {min_count} resamples, the confidence limits are the most extreme resampled "
                f"estimates, and their level is below {format_level(index.level)}."
            )
    return sentences


def _describe_failures(index: ResultsIndex, artifact: ArtifactSpec) -> str:
    """Return a sentence with the number of failed replicates, by method if the numbers differ."""
    methods = _list_methods(index, artifact)
    counts = {
        method: sum(
            max(row["failures"] for row in index.list_summary_rows([cell], [method], artifact.estimands))
            for cell in artifact.cells
        )
        for method in methods
    }
    if len(set(counts.values())) == 1:
        count = counts[methods[0]]
        return f"The number of failed replicates is {count}." if count else "No replicate failed."
    clauses = (f"{count} for {index.labels.format_method(method)}" for method, count in counts.items() if count)
    return f"The number of failed replicates is {join_words(clauses)}."
