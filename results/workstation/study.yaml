# Written by itedist: the resolved study behind these results. Each run replaces this file.
name: workstation
description: The published forests, with as many replicates as one machine finishes in a few hours.
seed: 1
replicates: 200
methods: [crf, extended, debiased]
learners:
  native:
    forest: native
    n_estimators: 2000
    min_node_size: {'200': 1, default: 5}
    orthogonalize: true
    nuisances: forest
  econml:
    forest: econml
    n_estimators: 2000
    min_node_size: {'200': 1, default: 5}
    orthogonalize: true
    replicates: {'200': 100, '2000': 40, '20000': 5}
    bootstrap:
      replicates: {'200': 20, default: 0}
    nuisances: forest
  native_unorthogonalized: {forest: native, n_estimators: 2000, min_node_size: 5, orthogonalize: false, nuisances: forest}
scenarios:
  main:
    description: The main scenario of Post et al. (2024). The feature x0 has correlation ρ with a hidden effect modifier.
    grid:
      n: [200, 2000, 20000]
      rho: [0, 0.25, 0.5, 0.75, 1]
    variables: {sex: bernoulli(0.5), sbp: 'normal(0, 1)', u0: 'normal(0, 1.6)', u1: 'normal(0, 1.4)', x0: 'normal(2 * rho * u1, 2.8 * sqrt(1 - rho**2))'}
    features: [sex, sbp, x0]
    propensity: expit(-1.7 - 0.1 * sex + 0.4 * sbp)
    baseline: 5.9 + 0.8 * sex + 0.5 * sbp + u0
    effect: 0.45 + 0.1 * sex + 0.15 * sbp + u1
    cate: 0.45 + 0.1 * sex + 0.15 * sbp + rho * x0 / 2
    replicates: {'200': 1000, '2000': 1000, '20000': 100}
    bootstrap:
      resamples: 39
      replicates: {'200': 500, '2000': 60, '20000': 10}
    learners: [native, econml]
    assignment: row
  b1_dependent:
    description: B.1. The effect's deviation has correlation κ with the untreated outcome's, against Assumption 4.
    grid:
      n: [2000]
      rho: [0]
      kappa: [-0.5, -0.25, 0.25, 0.5]
    variables: {sex: bernoulli(0.5), sbp: 'normal(0, 1)', u0: 'normal(1.6 * kappa * u1 / 1.4, 1.6 * sqrt(1 - kappa**2))', u1: 'normal(0, 1.4)', x0: 'normal(2 * rho * u1, 2.8 * sqrt(1 - rho**2))'}
    features: [sex, sbp, x0]
    propensity: expit(-1.7 - 0.1 * sex + 0.4 * sbp)
    baseline: 5.9 + 0.8 * sex + 0.5 * sbp + u0
    effect: 0.45 + 0.1 * sex + 0.15 * sbp + u1
    learners: [native]
    assignment: row
  b2_non_gaussian:
    description: B.2. The hidden modifier is log-normal, centred and scaled to the same SD.
    grid:
      n: [2000]
      rho: [0]
    variables: {sex: bernoulli(0.5), sbp: 'normal(0, 1)', u0: 'normal(0, 1.6)', u1: '1.4 * (lognormal(0, 0.75) / exp(0.75**2 / 2) - 1) / sqrt(exp(0.75**2) - 1)', x0: 'normal(2 * rho * u1, 2.8 * sqrt(1 - rho**2))'}
    features: [sex, sbp, x0]
    propensity: expit(-1.7 - 0.1 * sex + 0.4 * sbp)
    baseline: 5.9 + 0.8 * sex + 0.5 * sbp + u0
    effect: 0.45 + 0.1 * sex + 0.15 * sbp + u1
    learners: [native]
    assignment: row
  b3_non_linear:
    description: B.3. The effect is non-linear in sbp, and differs by sex.
    grid:
      n: [2000]
      rho: [0, 0.5]
    variables: {sex: bernoulli(0.5), sbp: 'normal(0, 1)', u0: 'normal(0, 1.6)', u1: 'normal(0, 1.4)', x0: 'normal(2 * rho * u1, 2.8 * sqrt(1 - rho**2))'}
    features: [sex, sbp, x0]
    propensity: expit(-1.7 - 0.1 * sex + 0.4 * sbp)
    baseline: 5.9 + 0.8 * sex + 0.5 * sbp + u0
    effect: 0.2 + 0.3 * sbp**2 + 0.6 * sex * sin(2 * sbp) + u1
    learners: [native]
    assignment: row
  b4_confounders:
    description: B.4. Two more features drive the treatment and the untreated outcome, but not the effect.
    grid:
      n: [2000]
      rho: [0]
    variables: {sex: bernoulli(0.5), sbp: 'normal(0, 1)', u0: 'normal(0, 1.6)', u1: 'normal(0, 1.4)', x0: 'normal(2 * rho * u1, 2.8 * sqrt(1 - rho**2))', c1: 'normal(0, 1)', c2: bernoulli(0.5)}
    features: [sex, sbp, x0, c1, c2]
    propensity: expit(-2 - 0.1 * sex + 0.4 * sbp + 0.5 * c1 + 0.5 * c2)
    baseline: 5.5 + 0.8 * sex + 0.5 * sbp + 0.8 * c1 + 0.8 * c2 + u0
    effect: 0.45 + 0.1 * sex + 0.15 * sbp + u1
    learners: [native, native_unorthogonalized]
    assignment: row
  b5_randomized:
    description: B.5. A randomized trial.
    grid:
      n: [2000]
      rho: [0]
    variables: {sex: bernoulli(0.5), sbp: 'normal(0, 1)', u0: 'normal(0, 1.6)', u1: 'normal(0, 1.4)', x0: 'normal(2 * rho * u1, 2.8 * sqrt(1 - rho**2))'}
    features: [sex, sbp, x0]
    propensity: '0.5'
    baseline: 5.9 + 0.8 * sex + 0.5 * sbp + u0
    effect: 0.45 + 0.1 * sex + 0.15 * sbp + u1
    cate: 0.45 + 0.1 * sex + 0.15 * sbp + rho * x0 / 2
    learners: [native, native_unorthogonalized]
    assignment: row
  constant_effect:
    description: One effect for everyone, so the true SD is 0 and the true PEP is 1.
    grid:
      n: [2000]
      rho: [0]
    variables: {sex: bernoulli(0.5), sbp: 'normal(0, 1)', u0: 'normal(0, 1.6)', u1: 'normal(0, 1.4)', x0: 'normal(2 * rho * u1, 2.8 * sqrt(1 - rho**2))'}
    features: [sex, sbp, x0]
    propensity: expit(-1.7 - 0.1 * sex + 0.4 * sbp)
    baseline: 5.9 + 0.8 * sex + 0.5 * sbp + u0
    effect: '0.5'
    learners: [native]
    assignment: row
  variance_by_sex:
    description: The effect varies three times as widely in one sex as in the other.
    grid:
      n: [2000]
      rho: [0]
    variables: {sex: bernoulli(0.5), sbp: 'normal(0, 1)', u0: 'normal(0, 1.6)', u1: 'normal(0, 1.4)', x0: 'normal(2 * rho * u1, 2.8 * sqrt(1 - rho**2))'}
    features: [sex, sbp, x0]
    propensity: expit(-1.7 - 0.1 * sex + 0.4 * sbp)
    baseline: 5.9 + 0.8 * sex + 0.5 * sbp + u0
    effect: 0.45 + 0.1 * sex + 0.15 * sbp + (0.5 + sex) * u1
    learners: [native]
    assignment: row
estimands: [ate, sd, pep]
labels: {}
