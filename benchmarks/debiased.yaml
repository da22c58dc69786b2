# itedist run benchmarks/debiased.yaml
name: debiased
replicates: 1000
methods: [debiased]
learners:
  native: {n_estimators: 500}
scenarios:
  main: {extends: main, grid: {n: [2000], rho: [0, 0.5, 1]}}
  constant_effect: {extends: constant_effect}
