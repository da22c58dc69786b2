# The effect of duplicate rows on the paper's bootstrap on large data: itedist run benchmarks/duplicate_rows.yaml
name: duplicate_rows
replicates: 20
bootstrap: {resamples: 39}
methods: [debiased]
learners:
  native: {n_estimators: 200}
scenarios:
  constant_effect: {extends: constant_effect, grid: {n: [20000], rho: [0]}}
