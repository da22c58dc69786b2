rule simulate:
    """Draw a batch of replicates at a grid point, into store/data. All learners share them."""
    output:
        MARKERS / "simulate/{scenario}/{point}/{batch}.done",
    log:
        LOGS / "simulate/{scenario}/{point}/{batch}.log",
    resources:
        **context.make_resources("simulate"),
    params:
        **context.make_params("simulate"),
    shell:
        "{params.command} --marker {output:q} 2>&1 >>{log:q} | tee -a {log:q} >&2"


rule truth:
    """Compute the true values and densities at a grid point from a large sample, into store/truths."""
    output:
        MARKERS / "truth/{scenario}/{point}/{batch}.done",
    log:
        LOGS / "truth/{scenario}/{point}/{batch}.log",
    resources:
        **context.make_resources("truth"),
    params:
        **context.make_params("truth"),
    shell:
        "{params.command} --marker {output:q} 2>&1 >>{log:q} | tee -a {log:q} >&2"
