# `itedist run STUDY --account A --partition P` uses this profile. See docs/how-to/slurm.md.
executor: slurm
jobs: 200
local-cores: 1
retries: 2  # each attempt requests more time and memory
keep-going: true
latency-wait: 60
slurm-jobname-prefix: itedist
