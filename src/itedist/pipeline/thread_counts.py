"""The environment variables with which Snakemake limits a job's threads. Libraries read them once, on import."""

THREAD_COUNT_VARIABLES = (
    "OMP_NUM_THREADS",
    "GOTO_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
)
SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(THREAD_COUNT_VARIABLES, "1")
