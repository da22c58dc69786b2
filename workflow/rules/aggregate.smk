rule aggregate:
    """Concatenate the scores of all cells, and check the paper's claims."""
    input:
        get_cell_summaries,
    output:
        **{table: update(RESULTS / file_name) for table, file_name in context.table_files.items()},
        claims=report(update(RESULTS / "claims.csv"), caption="../report/claims.rst", category="Claims"),
        provenance=update(RESULTS / "provenance.json"),
        study=update(RESULTS / "study.yaml"),
        marker=context.config_marker,
    log:
        LOGS / "aggregate.log",
    resources:
        **context.make_resources("aggregate"),
    params:
        **context.make_params("aggregate"),
    shell:
        "{params.command} --marker {output.marker:q} 2>&1 >>{log:q} | tee -a {log:q} >&2"
