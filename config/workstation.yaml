# yaml-language-server: $schema=study.schema.json
name: workstation
description: The published forests, with as many replicates as one machine finishes in a few hours.
seed: 1
replicates: 200
methods: [crf, extended, debiased]
learners:
  native: {forest: native, n_estimators: 2000, min_node_size: {200: 1, default: 5}, label: Native}
  econml:
    forest: econml
    label: EconML
    n_estimators: 2000
    min_node_size: {200: 1, default: 5}
    replicates: {200: 100, 2000: 40, 20000: 5}
    bootstrap: {replicates: {200: 20, default: 0}}
  native_unorthogonalized: {forest: native, orthogonalize: false, label: Not orthogonalized}
scenarios:
  main:
    extends: main
    replicates: {200: 1000, 2000: 1000, 20000: 100}
    bootstrap: {resamples: 39, replicates: {200: 500, 2000: 60, 20000: 10}}
    learners: [native, econml]
  b1_dependent: {extends: b1_dependent, learners: [native]}
  b2_non_gaussian: {extends: b2_non_gaussian, learners: [native]}
  b3_non_linear: {extends: b3_non_linear, learners: [native]}
  b4_confounders: {extends: b4_confounders, learners: [native, native_unorthogonalized]}
  b5_randomized: {extends: b5_randomized, learners: [native, native_unorthogonalized]}
  constant_effect: {extends: constant_effect, learners: [native]}
  variance_by_sex: {extends: variance_by_sex, learners: [native]}
