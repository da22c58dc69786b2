rule fit:
    """Fit a batch of a cell's replicates, into store/fits. All methods share one forest."""
    input:
        context.make_input_function("fit"),  # simulate
    output:
        MARKERS / "fit/{scenario}/{point}/{learner}/{batch}.done",
    log:
        LOGS / "fit/{scenario}/{point}/{learner}/{batch}.log",
    resources:
        **context.make_resources("fit"),
    params:
        **context.make_params("fit"),
    shell:
        "{params.command} --marker {output:q} 2>&1 >>{log:q} | tee -a {log:q} >&2"


rule bootstrap:
    """Fit resamples for the estimates that have no confidence interval, into store/bootstraps."""
    input:
        context.make_input_function("bootstrap"),  # simulate and fit
    output:
        MARKERS / "bootstrap/{scenario}/{point}/{learner}/{batch}.done",
    log:
        LOGS / "bootstrap/{scenario}/{point}/{learner}/{batch}.log",
    resources:
        **context.make_resources("bootstrap"),
    params:
        **context.make_params("bootstrap"),
    shell:
        "{params.command} --marker {output:q} 2>&1 >>{log:q} | tee -a {log:q} >&2"
