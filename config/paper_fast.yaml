# yaml-language-server: $schema=study.schema.json
name: paper_fast
description: The published design in full, on the native forest, with bootstraps that stop early.
seed: 1
replicates: 1000
bootstrap: {resamples: 1000, stop_early: true}
methods: [crf, extended]
learners:
  native: {forest: native, n_estimators: 2000, min_node_size: {200: 1, default: 5}, label: Native}
scenarios:
  main: {extends: main}
