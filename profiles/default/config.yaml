# Snakemake merges this with any other profile, key by key, so it must define no resources.
rerun-triggers: mtime  # a path is a hash of the inputs of its file
ignore-incomplete: true  # files are written atomically
keep-incomplete: true
nolock: true  # itedist has its own run lock, which cannot become stale
scheduler: greedy
