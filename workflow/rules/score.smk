rule score:
    """Compare a cell's estimates with the true values, into store/scores."""
    input:
        context.make_input_function("score"),  # truth, fit and bootstrap
    output:
        MARKERS / "score/{scenario}/{point}/{learner}/{batch}.done",
    log:
        LOGS / "score/{scenario}/{point}/{learner}/{batch}.log",
    resources:
        **context.make_resources("score"),
    params:
        **context.make_params("score"),
    shell:
        "{params.command} --marker {output:q} 2>&1 >>{log:q} | tee -a {log:q} >&2"


rule summarize:
    """Write one cell's scores. Asking for this file runs that cell alone."""
    localrule: True
    input:
        context.get_summary_input,  # score
    output:
        RESULTS / "cells/{scenario}/{point}/{learner}/summary.csv",
    params:
        stored_summary=context.get_stored_summary,
    shell:
        "cp {params.stored_summary:q} {output:q}"
