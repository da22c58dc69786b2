# yaml-language-server: $schema=study.schema.json
name: default
description: "A quick run: the published grid and the appendix, with far fewer replicates, resamples and trees."
seed: 1
replicates: 50
methods: [crf, extended, debiased]
learners:
  econml:
    forest: econml
    label: EconML
    n_estimators: 200
    min_node_size: {200: 1, default: 5}
    replicates: {200: 50, 2000: 20, 20000: 3}
    bootstrap: null
  native:
    forest: native
    label: Native
    n_estimators: {200: 500, default: 200}  # at n = 200, fewer trees bias the extended forest's SD
    min_node_size: {200: 1, default: 5}
  native_unorthogonalized: {forest: native, label: Not orthogonalized, n_estimators: 200, orthogonalize: false}
scenarios:
  main:
    extends: main
    grid:
      n: [200, 2000, 20000]
      rho: [0, 0.25, 0.5, 0.75, 1]
    learners: [econml, native]
    replicates: {200: 200, default: 50}
    bootstrap: {resamples: 39, replicates: {200: 20, 2000: 5, 20000: 2}}
  b1_dependent: {extends: b1_dependent, learners: [native]}
  b2_non_gaussian: {extends: b2_non_gaussian, learners: [native], replicates: 100}
  b3_non_linear: {extends: b3_non_linear, learners: [native]}
  b4_confounders: {extends: b4_confounders, learners: [native, native_unorthogonalized]}
  b5_randomized: {extends: b5_randomized, learners: [native, native_unorthogonalized], replicates: 150}
  constant_effect: {extends: constant_effect, learners: [native]}
  variance_by_sex: {extends: variance_by_sex, learners: [native]}
