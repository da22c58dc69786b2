rule plot:
    """Write the tables, the figures and the report."""
    input:
        rules.aggregate.output,
    output:
        artifacts=[
            declare_artifact_output(artifact, file_name)
            for artifact in context.artifacts
            for file_name in artifact.files
        ],
        page=update(RESULTS / "report.html"),
    log:
        LOGS / "plot.log",
    resources:
        **context.make_resources("plot"),
    params:
        **context.make_params("plot"),
    shell:
        "{params.command} 2>&1 >>{log:q} | tee -a {log:q} >&2"
