# Written by itedist: the resolved study behind these results. Each run replaces this file.
name: paper_n200
description: The published design at n = 200 in full, on the native forest, with bootstraps that stop early.
seed: 1
replicates: 1000
bootstrap: {resamples: 1000, stop_early: true}
methods: [crf, extended]
estimands: [ate, sd, pep]
labels: {}
learners:
  native:
    forest: native
    n_estimators: 2000
    min_node_size: {'200': 1, default: 5}
    orthogonalize: true
    nuisances: forest
    label: Native
scenarios:
  main:
    label: Main
    description: The main scenario of Post et al. (2024). The feature x0 has correlation ρ with a hidden effect modifier.
    grid:
      n: [200]
      rho: [0, 0.25, 0.5, 0.75, 1]
    variables: {sex: bernoulli(0.5), sbp: 'normal(0, 1)', u0: 'normal(0, 1.6)', u1: 'normal(0, 1.4)', x0: 'normal(2 * rho * u1, 2.8 * sqrt(1 - rho**2))'}
    features: [sex, sbp, x0]
    propensity: expit(-1.7 - 0.1 * sex + 0.4 * sbp)
    baseline: 5.9 + 0.8 * sex + 0.5 * sbp + u0
    effect: 0.45 + 0.1 * sex + 0.15 * sbp + u1
    cate: 0.45 + 0.1 * sex + 0.15 * sbp + rho * x0 / 2
    assignment: row
