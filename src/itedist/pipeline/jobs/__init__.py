"""The functions that the workflow's rules run. `itedist.pipeline.job_main` maps each rule to its function."""
