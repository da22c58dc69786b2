"""Rendering of a study's report.html."""

import io
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd
from ruamel.yaml import YAML

from itedist.reporting.artifacts import ArtifactSpec
from itedist.reporting.captions import format_glossary
from itedist.reporting.formatting import join_words
from itedist.reporting.images import encode_data_uri
from itedist.reporting.index import COVERAGE_TOLERANCE, ResultsIndex
from itedist.reporting.labels import format_count_range, format_level, format_parameter_value
from itedist.reporting.summary import summarize_study
from itedist.reporting.tables import Block
from itedist.reporting.templating import HTML
from itedist.scoring.schema import normalize_value
from itedist.study import paper

_MAX_EXPANDED_SCENARIOS = 3
_MAX_SCENARIOS_WITH_IMAGES = 10
_EXPANDED_KINDS = ("methods", "learners", "performance", "paired", "across", "shapes", "loop")
_DESIGN_HEADINGS = {
    "trees": "Trees",
    "min_node_size": "Minimum node size",
    "replicates": "Replicates",
    "bootstrapped": "Bootstrapped replicates",
    "resamples": "Resamples of each",
}


class RenderedArtifact(NamedTuple):
    """A table (with `blocks`) or a figure (with `png`). The report omits an artifact that has neither."""

    spec: ArtifactSpec
    title: str
    note: str
    blocks: Sequence[Block] = ()
    png: bytes = b""

    @property
    def data_uri(self) -> str:
        return encode_data_uri(self.png)


class Section(NamedTuple):
    """The artifacts of one scenario or of the overview, by how the page displays them."""

    title: str
    description: str
    is_collapsed: bool
    expanded: list[RenderedArtifact]
    collapsed: list[RenderedArtifact]
    linked: list[RenderedArtifact]


def render_report(index: ResultsIndex, artifacts: list[RenderedArtifact], claims: pd.DataFrame) -> str:
    """Return the self-contained HTML report. `claims` is the table in claims.csv."""
    results = index.results
    has_decided_claim = (claims["verdict"] != "undecided").any()
    claims = claims if index.runs_paper_scenario or has_decided_claim else claims[:0]
    overview, *scenarios = _build_sections(index, [item for item in artifacts if item.blocks or item.png])
    return HTML.get_template("study.html.j2").render(
        study=index.study,
        study_yaml=_dump_yaml(index.study),
        provenance=results.provenance,
        glossary=format_glossary(index, index.estimands),
        unfinished_count=results.unfinished_cell_count,
        summary=summarize_study(index),
        claim_tallies=_tally_claims(index, claims),
        claims=[rows.to_dict("records") for _, rows in claims.groupby("claim", sort=False)],
        has_decided_claim=has_decided_claim,
        runs_paper_scenario=index.runs_paper_scenario,
        level=format_level(index.level),
        min_coverage=f"{index.level - COVERAGE_TOLERANCE:g}",
        overview=overview,
        scenarios=scenarios,
        labels=index.labels,
        join_words=join_words,
        failures=_tabulate_failures(index),
        design=_tabulate_design(index),
    )


def _build_sections(index: ResultsIndex, artifacts: list[RenderedArtifact]) -> list[Section]:
    """Return the overview section and then one per scenario. More content is collapsed as scenarios are added."""
    lead_scenario, scenario_count = paper.get_lead_scenario(index.study), len(index.study["scenarios"])
    embeds_images = scenario_count <= _MAX_SCENARIOS_WITH_IMAGES
    artifacts_by_scenario: dict[str | None, list[RenderedArtifact]] = {None: []}
    for artifact in artifacts:
        artifacts_by_scenario.setdefault(artifact.spec.scenario, []).append(artifact)
    sections = []
    for scenario, scenario_artifacts in artifacts_by_scenario.items():
        title = "" if scenario is None else index.labels.format_scenario(scenario)
        description = "" if scenario is None else index.study["scenarios"][scenario].get("description", "")
        is_collapsed = scenario_count > _MAX_EXPANDED_SCENARIOS and not (scenario == lead_scenario and embeds_images)
        section = Section(title, description, is_collapsed, [], [], [])
        for artifact in scenario_artifacts:
            kind, is_numbered = artifact.spec.kind, artifact.spec.stem in paper.ARTIFACT_NAMES.values()
            if scenario is not None and artifact.png and not embeds_images:
                section.linked.append(artifact)
            elif kind in _EXPANDED_KINDS or is_numbered or (kind == "table" and len(index.methods) == 1):
                section.expanded.append(artifact)
            else:
                section.collapsed.append(artifact)
        sections.append(section)
    return sections


def _dump_yaml(study: dict[str, Any]) -> str:
    yaml, buffer = YAML(), io.StringIO()
    yaml.default_flow_style, yaml.width = None, 120
    yaml.dump(study, buffer)
    return buffer.getvalue()


def _tally_claims(index: ResultsIndex, claims: pd.DataFrame) -> list[str]:
    """Return a sentence with the verdict counts of each learner."""
    verdict_counts = {learner: Counter(rows["verdict"]) for learner, rows in claims.groupby("learner", sort=False)}
    return [
        f"With the learner {index.labels.format_learner(str(learner))}, the results uphold {counts['holds']} of the "
        f"paper’s {counts.total()} claims, contradict {counts['contradicted']} and leave {counts['undecided']} "
        "undecided."
        for learner, counts in verdict_counts.items()
    ]


def _tabulate_failures(index: ResultsIndex) -> pd.DataFrame:
    """Return failures.csv with display labels and without its empty columns."""
    labels, failures = index.labels, index.results.failures.dropna(axis="columns", how="all").astype(object)
    formatters = {
        "scenario": labels.format_scenario,
        "learner": labels.format_learner,
        "method": labels.format_method,
        "stage": str,
        "reason": str,
    }
    for name in failures.columns:
        formatter = formatters.get(name, lambda value: format_parameter_value(normalize_value(value) or 0))
        failures[name] = failures[name].map(formatter, na_action="ignore").fillna("all" if name == "method" else "")
    return failures.rename(columns=labels.format_column)


def _tabulate_design(index: ResultsIndex) -> pd.DataFrame:
    """Return the planned counts by scenario, learner and `n`, followed by the paper's if the study reproduces it."""
    labels = index.labels
    grouped_plans: dict[tuple[str, str, int], list[dict[str, int]]] = {}
    for plan in index.results.provenance["cells"]:
        key = labels.format_scenario(plan["scenario"]), labels.format_learner(plan["learner"]), int(plan["n"])
        grouped_plans.setdefault(key, []).append(plan)
    rows = [
        [*key, len(plans), *(format_count_range(plan[name] for plan in plans) for name in _DESIGN_HEADINGS)]
        for key, plans in grouped_plans.items()
    ]
    if index.runs_paper_scenario:
        rows.append(["Published design", *paper.PUBLISHED_DESIGN_ROW[1:]])
    return pd.DataFrame(rows, columns=["Scenario", "Learner", "n", "Cells", *_DESIGN_HEADINGS.values()])
