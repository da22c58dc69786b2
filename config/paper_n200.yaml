# yaml-language-server: $schema=study.schema.json
name: paper_n200
description: The published design at n = 200 in full, on the native forest, with bootstraps that stop early.
seed: 1
replicates: 1000
bootstrap: {resamples: 1000, stop_early: true}
methods: [crf, extended]
learners:
  native: {forest: native, n_estimators: 2000, min_node_size: {200: 1, default: 5}, label: Native}
scenarios:
  main: {extends: main, grid: {n: [200], rho: [0, 0.25, 0.5, 0.75, 1]}}
