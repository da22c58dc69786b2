"""Job submission, monitoring and retries on SLURM."""
