"""Planning and execution of a study's jobs, locally or on a cluster."""
