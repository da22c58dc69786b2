"""The `itedist analyze` command: cohort selection, the fit, and the report."""
