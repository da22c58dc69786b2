"""Performance metrics of a simulation study, and verdicts on the claims of the paper."""

RESULT_FILES = {
    "summary": "summary.csv",
    "estimates": "estimates.parquet",
    "densities": "densities.parquet",
    "truths": "truths.parquet",
    "calibration": "calibration.parquet",
    "failures": "failures.csv",
}
COMPARISONS_FILE = "comparisons.csv"  # computed from the concatenated tables, not for each cell
PROVENANCE_FILE = "provenance.json"
