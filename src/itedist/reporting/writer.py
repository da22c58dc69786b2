"""Writing of a study's tables, figures, HTML report and manuscript files."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from itedist.fileio import write_text
from itedist.reporting.artifacts import TABLE_KINDS, ArtifactSpec, list_artifacts
from itedist.reporting.captions import format_note, format_numbered_title, format_title
from itedist.reporting.figures.inputs import has_plottable_data, hash_figure_inputs
from itedist.reporting.html import RenderedArtifact, render_report
from itedist.reporting.index import ResultsIndex
from itedist.reporting.latex import render_float_bodies, render_longtable
from itedist.reporting.outputs import OutputRecord
from itedist.reporting.tables import Block, build_table
from itedist.reporting.templating import LATEX, MARKDOWN
from itedist.scoring.results import Results, read_table


def write_report(results_directory: Path, results: Results) -> None:
    """Write `tables/`, `figures/` and `report.html`. Only figures whose inputs changed are redrawn."""
    index = ResultsIndex(results)
    outputs = OutputRecord(
        results_directory, "store/exhibits.json", ["tables/*", "figures/*"], cache_directory="store/exhibits"
    )
    rendered_artifacts = []
    for artifact in list_artifacts(results.study):
        title = format_numbered_title(index, artifact)
        if artifact.kind in TABLE_KINDS:
            blocks, records = build_table(index, artifact)
            note = format_note(index, artifact, blocks)
            csv_file, markdown_file, latex_file = artifact.files
            outputs.add(csv_file, pd.DataFrame(records).dropna(how="all").to_csv(index=False))
            outputs.add(markdown_file, _render_markdown(blocks, title, note))
            outputs.add(latex_file, render_longtable(blocks, format_title(index, artifact), note))
            page_note = format_note(index, artifact, blocks, is_standalone=False)
            rendered_artifacts.append(RenderedArtifact(artifact, title, page_note, blocks=blocks))
        else:
            # A figure without data is still written, because the workflow declares it as an output.
            note = format_note(index, artifact)
            png = _add_figure(outputs, artifact.files, index, artifact, title=title, note=note)
            if has_plottable_data(index, artifact):
                rendered_artifacts.append(RenderedArtifact(artifact, title, note, png=png))
    outputs.commit()
    claims = read_table(results_directory / "claims.csv")
    write_text(results_directory / "report.html", render_report(index, rendered_artifacts, claims))


def write_manuscript(results_directory: Path, results: Results) -> None:
    """Write `manuscript/`: tables and figures without titles, numbers or notes, and their captions separately.

    It includes the supplementary figures, which `write_report` omits.
    """
    index = ResultsIndex(results)
    outputs = OutputRecord(
        results_directory, "store/manuscript.json", ["manuscript/*"], cache_directory="store/manuscript"
    )
    captions = []
    for artifact in list_artifacts(results.study, include_supplementary=True):
        title, stem = format_title(index, artifact), artifact.stem
        if artifact.kind in TABLE_KINDS:
            blocks = build_table(index, artifact).blocks
            outputs.add(f"manuscript/{stem}.md", _render_markdown(blocks))
            note = format_note(index, artifact, blocks)
            parts = render_float_bodies(blocks, len(title) + len(note))
            for part_number, part in enumerate(parts, start=1):
                part_stem = stem if part_number == 1 else f"{stem}-part-{part_number}"
                title_suffix = f" (part {part_number} of {len(parts)})" if len(parts) > 1 else ""
                outputs.add(f"manuscript/{part_stem}.tex", part)
                captions.append((part_stem, title + title_suffix, note))
        elif has_plottable_data(index, artifact):
            files = [f"manuscript/{stem}.png", f"manuscript/{stem}.pdf"]
            _add_figure(outputs, files, index, artifact, for_print=True)
            captions.append((stem, title, format_note(index, artifact)))
    outputs.add("manuscript/captions.tex", LATEX.get_template("captions.tex.j2").render(captions=captions))
    outputs.add("manuscript/captions.md", MARKDOWN.get_template("captions.md.j2").render(captions=captions))
    outputs.commit()


def _render_markdown(blocks: Sequence[Block], title: str = "", note: str = "") -> str:
    return MARKDOWN.get_template("table.md.j2").render(blocks=blocks, title=title, note=note)


def _add_figure(
    outputs: OutputRecord,
    files: Sequence[str],
    index: ResultsIndex,
    artifact: ArtifactSpec,
    *,
    title: str = "",
    note: str = "",
    for_print: bool = False,
) -> bytes:
    """Stage a figure as the PNG and PDF named by `files`, from the cache if possible, and return the PNG."""

    def render() -> tuple[bytes, bytes]:
        from itedist.reporting.figures.rendering import render_figure  # deferred because Matplotlib is slow to import

        return render_figure(index, artifact, title, note, for_print)

    cache_key = repr((hash_figure_inputs(index, artifact), title, note, for_print))
    png, _ = outputs.add_cached(files, cache_key, render)
    return png
