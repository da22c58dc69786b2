"""Rendering of an analysis as one self-contained HTML page."""

import math
from functools import partial
from typing import Any

import pandas as pd
from jinja2 import ChoiceLoader, PackageLoader

from itedist.analysis import estimate_tables, figures, text, wording
from itedist.analysis.accounting import list_notes
from itedist.analysis.cautions import list_cautions
from itedist.analysis.log_scale import has_log_scale
from itedist.analysis.methods import write_methods_paragraph
from itedist.analysis.references import list_cited_references
from itedist.analysis.report import AnalysisReport
from itedist.estimator import plotting
from itedist.reporting.formatting import format_estimate, format_number, format_p_value, format_percent
from itedist.reporting.templating import HTML

_TABULATED_KAPPAS = (-1, -0.5, -0.25, 0, 0.25, 0.5, 1)
_MAX_BALANCE_ROWS = 25
_MAX_MODIFIER_ROWS = 10
_ENVIRONMENT = HTML.overlay(
    loader=ChoiceLoader([PackageLoader("itedist.analysis"), PackageLoader("itedist.reporting")])
)


def render_html(source_name: str, report: AnalysisReport) -> str:
    """Return the content of report.html. `source_name` is the name of the data file."""
    methods_paragraph = write_methods_paragraph(report)
    return _ENVIRONMENT.get_template("analysis.html.j2").render(
        source_name=source_name,
        report=report,
        cohort=report.cohort,
        results=report.results,
        outcome=wording.format_outcome(report.cohort),
        treatment=wording.quote_name(report.cohort.treatment.indicator.name),
        assumptions=text.list_assumptions(report),
        cautions=list_cautions(report),
        data_notes=list_notes(report.cohort),
        trimmed_rows=estimate_tables.format_trimmed_rows(report, _MAX_BALANCE_ROWS),
        methods_paragraph=methods_paragraph,
        references=list_cited_references(methods_paragraph),
        max_modifier_rows=_MAX_MODIFIER_ROWS,
        proportions_figure=figures.render_proportions(report),
        modifier_figures=figures.render_modifiers(report),
        targeting_figure=figures.render_targeting(report),
        subgroup_figures={name: figures.render_forest_plot(table) for name, table in report.subgroups.items()},
        **_build_distribution_context(report),
        **_build_prediction_context(report),
        **_build_diagnostics_context(report),
        tables=estimate_tables,
        text=text,
        wording=wording,
        format_effect=wording.make_effect_formatter(report),
        format_range=wording.format_range,
        format_number=format_number,
        format_percent=format_percent,
        format_p_value=format_p_value,
        is_nan=math.isnan,
    )


def _build_distribution_context(report: AnalysisReport) -> dict[str, Any]:
    """Return the template variables of the sections that need assumption 4."""
    model, results = report.model, report.results
    if results.non_identification_reason or results.cate_withholding_reason:
        return {"heterogeneity": None}
    curve, remainder = _compute_kappa_curve(report), results.heterogeneity.remainder
    kappa_groups = _compute_kappa_curve(report, _TABULATED_KAPPAS).groupby("kappa")
    kappa_panels = [partial(plotting.plot_kappa_curve, curve, name) for name in ("sd", "pep")]
    return {
        "heterogeneity": results.heterogeneity,
        "has_log_scale": has_log_scale(results.fit.data.outcome),
        # A 95% interval is about four standard errors wide.
        "format_variance": partial(format_estimate, standard_error=(remainder.upper - remainder.lower) / 4),
        "kappa_solutions": [rows.to_dict("records") for kappa, rows in kappa_groups if kappa or not results.withheld],
        "kappa_figure": figures.render_figure(kappa_panels),
        "density_figure": "" if results.withheld else figures.render_figure([model.plot_densities]),
    }


def _compute_kappa_curve(report: AnalysisReport, kappas: tuple[float, ...] | None = None) -> pd.DataFrame:
    """Return the κ curve, with its PEP clipped to the confidence limits of the bounds, which hold for every κ."""
    curve, columns = report.model.kappa_curve(kappas), ["pep", "pep_lower", "pep_upper"]
    curve[columns] = curve[columns].clip(report.positive_bounds.lower_limit, report.positive_bounds.upper_limit)
    return curve


def _build_prediction_context(report: AnalysisReport) -> dict[str, Any]:
    """Return the example rows of --predict, the prefixes of their intervals that are not withheld, and their plot."""
    if report.predictions is None or (rows := figures.select_example_rows(report.predictions)).empty:
        return {"example_rows": {}}
    prefixes = [prefix for prefix in figures.PREDICTION_INTERVALS if rows[f"{prefix}_lower"].notna().any()]
    return {
        "example_rows": rows.to_dict("index"),
        "interval_prefixes": prefixes,
        "prediction_figure": figures.render_predictions(rows, prefixes),
    }


def _build_diagnostics_context(report: AnalysisReport) -> dict[str, Any]:
    imbalance = report.balance.filter(like="difference").abs().max(axis=1).fillna(0)
    balance = report.balance.loc[imbalance.nlargest(_MAX_BALANCE_ROWS).index]
    return {
        "balance": balance,
        "balance_figure": figures.render_figure([partial(plotting.plot_balance, balance)], row_count=len(balance)),
        "propensity_figure": figures.render_figure([report.model.plot_propensities], height=2.0),
    }
