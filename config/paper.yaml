# yaml-language-server: $schema=study.schema.json
name: paper
description: The published design in full.
seed: 1
replicates: 1000
bootstrap: {resamples: 1000}
methods: [crf, extended]
learners:
  econml: {forest: econml, n_estimators: 2000, min_node_size: {200: 1, default: 5}, label: EconML}
scenarios:
  main: {extends: main}
