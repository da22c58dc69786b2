# Written by itedist: the resolved study behind these results. Each run replaces this file.
name: shapes
description: What learning the effect's shape gains and costs, over shapes of the effect and of the noise.
seed: 1
replicates: 200
level: 0.95
test_size: 1000
methods: [mixture, debiased, extended]
estimands: [ate, sd, pep, distance, variation_found]
labels: {}
learners:
  blended: {forest: native, n_estimators: 200, min_node_size: 5, orthogonalize: true, nuisances: blended, label: Blended}
  forests: {forest: native, n_estimators: 200, min_node_size: 5, orthogonalize: true, nuisances: forest, label: Forests alone}
scenarios:
  gaussian:
    label: Gaussian
    description: The main scenario of Post et al. (2024). The feature x0 has correlation ρ with a hidden effect modifier.
    grid:
      n: [200, 2000]
      rho: [0]
    variables: {sex: bernoulli(0.5), sbp: 'normal(0, 1)', u0: 'normal(0, 1.6)', u1: 'normal(0, 1.4)', x0: 'normal(2 * rho * u1, 2.8 * sqrt(1 - rho**2))'}
    features: [sex, sbp, x0]
    propensity: expit(-1.7 - 0.1 * sex + 0.4 * sbp)
    baseline: 5.9 + 0.8 * sex + 0.5 * sbp + u0
    effect: 0.45 + 0.1 * sex + 0.15 * sbp + u1
    cate: 0.45 + 0.1 * sex + 0.15 * sbp + rho * x0 / 2
    assignment: row
  proxy:
    label: Gaussian, with a proxy
    description: The main scenario of Post et al. (2024). The feature x0 has correlation ρ with a hidden effect modifier.
    grid:
      n: [2000]
      rho: [0.5, 1]
    variables: {sex: bernoulli(0.5), sbp: 'normal(0, 1)', u0: 'normal(0, 1.6)', u1: 'normal(0, 1.4)', x0: 'normal(2 * rho * u1, 2.8 * sqrt(1 - rho**2))'}
    features: [sex, sbp, x0]
    propensity: expit(-1.7 - 0.1 * sex + 0.4 * sbp)
    baseline: 5.9 + 0.8 * sex + 0.5 * sbp + u0
    effect: 0.45 + 0.1 * sex + 0.15 * sbp + u1
    cate: 0.45 + 0.1 * sex + 0.15 * sbp + rho * x0 / 2
    assignment: row
    learners: [blended]
  constant:
    label: Constant
    description: ''
    grid:
      n: [2000]
      rho: [0]
    variables: {sex: bernoulli(0.5), sbp: 'normal(0, 1)', u0: 'normal(0, 1.6)', u1: 'normal(0, 1.4)', x0: 'normal(2 * rho * u1, 2.8 * sqrt(1 - rho**2))'}
    features: [sex, sbp, x0]
    propensity: expit(-1.7 - 0.1 * sex + 0.4 * sbp)
    baseline: 5.9 + 0.8 * sex + 0.5 * sbp + u0
    effect: '0.5'
    assignment: row
    learners: [blended]
  skewed:
    label: Skewed to the right
    description: ''
    grid:
      n: [2000]
      rho: [0]
    variables: {sex: bernoulli(0.5), sbp: 'normal(0, 1)', u0: 'normal(0, 1.6)', u1: '1.4 * (lognormal(0, 0.75) / exp(0.75**2 / 2) - 1) / sqrt(exp(0.75**2) - 1)', x0: 'normal(2 * rho * u1, 2.8 * sqrt(1 - rho**2))'}
    features: [sex, sbp, x0]
    propensity: expit(-1.7 - 0.1 * sex + 0.4 * sbp)
    baseline: 5.9 + 0.8 * sex + 0.5 * sbp + u0
    effect: 0.45 + 0.1 * sex + 0.15 * sbp + u1
    assignment: row
    learners: [blended]
  skewed_left:
    label: Skewed to the left
    description: ''
    grid:
      n: [2000]
      rho: [0]
    variables: {sex: bernoulli(0.5), sbp: 'normal(0, 1)', u0: 'normal(0, 1.6)', u1: 1.4 * (1 - exponential(1)), x0: 'normal(2 * rho * u1, 2.8 * sqrt(1 - rho**2))'}
    features: [sex, sbp, x0]
    propensity: expit(-1.7 - 0.1 * sex + 0.4 * sbp)
    baseline: 5.9 + 0.8 * sex + 0.5 * sbp + u0
    effect: 0.45 + 0.1 * sex + 0.15 * sbp + u1
    assignment: row
    learners: [blended]
  laplace:
    label: Laplace
    description: ''
    grid:
      n: [2000]
      rho: [0]
    variables: {sex: bernoulli(0.5), sbp: 'normal(0, 1)', u0: 'normal(0, 1.6)', u1: 'laplace(0, 1.4 / sqrt(2))', x0: 'normal(2 * rho * u1, 2.8 * sqrt(1 - rho**2))'}
    features: [sex, sbp, x0]
    propensity: expit(-1.7 - 0.1 * sex + 0.4 * sbp)
    baseline: 5.9 + 0.8 * sex + 0.5 * sbp + u0
    effect: 0.45 + 0.1 * sex + 0.15 * sbp + u1
    assignment: row
    learners: [blended]
  uniform:
    label: Uniform
    description: ''
    grid:
      n: [2000]
      rho: [0]
    variables: {sex: bernoulli(0.5), sbp: 'normal(0, 1)', u0: 'normal(0, 1.6)', u1: '1.4 * sqrt(3) * uniform(-1, 1)', x0: 'normal(2 * rho * u1, 2.8 * sqrt(1 - rho**2))'}
    features: [sex, sbp, x0]
    propensity: expit(-1.7 - 0.1 * sex + 0.4 * sbp)
    baseline: 5.9 + 0.8 * sex + 0.5 * sbp + u0
    effect: 0.45 + 0.1 * sex + 0.15 * sbp + u1
    assignment: row
    learners: [blended]
  responders:
    label: A quarter respond
    description: ''
    grid:
      n: [2000, 20000]
      rho: [0]
    variables: {sex: bernoulli(0.5), sbp: 'normal(0, 1)', u0: 'normal(0, 1.6)', u1: '1.4 * (0.97 * (bernoulli(0.25) - 0.25) / sqrt(0.1875) + normal(0, 0.243))', x0: 'normal(2 * rho * u1, 2.8 * sqrt(1 - rho**2))'}
    features: [sex, sbp, x0]
    propensity: expit(-1.7 - 0.1 * sex + 0.4 * sbp)
    baseline: 5.9 + 0.8 * sex + 0.5 * sbp + u0
    effect: 0.45 + 0.1 * sex + 0.15 * sbp + u1
    assignment: row
    replicates: {'2000': 200, '20000': 50}
    learners: [blended]
  spread_by_sex:
    label: Spread depends on sex
    description: ''
    grid:
      n: [2000]
      rho: [0]
    variables: {sex: bernoulli(0.5), sbp: 'normal(0, 1)', u0: 'normal(0, 1.6)', u1: '(0.5 + sex) * normal(0, 1.4)', x0: 'normal(2 * rho * u1, 2.8 * sqrt(1 - rho**2))'}
    features: [sex, sbp, x0]
    propensity: expit(-1.7 - 0.1 * sex + 0.4 * sbp)
    baseline: 5.9 + 0.8 * sex + 0.5 * sbp + u0
    effect: 0.45 + 0.1 * sex + 0.15 * sbp + u1
    assignment: row
    learners: [blended]
  skewed_noise:
    label: Skewed noise
    description: ''
    grid:
      n: [2000]
      rho: [0]
    variables: {sex: bernoulli(0.5), sbp: 'normal(0, 1)', u0: '1.6 * (lognormal(0, 0.75) / exp(0.75**2 / 2) - 1) / sqrt(exp(0.75**2) - 1)', u1: 'normal(0, 1.4)', x0: 'normal(2 * rho * u1, 2.8 * sqrt(1 - rho**2))'}
    features: [sex, sbp, x0]
    propensity: expit(-1.7 - 0.1 * sex + 0.4 * sbp)
    baseline: 5.9 + 0.8 * sex + 0.5 * sbp + u0
    effect: 0.45 + 0.1 * sex + 0.15 * sbp + u1
    assignment: row
    learners: [blended]
  heavy_noise:
    label: Heavy-tailed noise
    description: ''
    grid:
      n: [2000]
      rho: [0]
    variables: {sex: bernoulli(0.5), sbp: 'normal(0, 1)', u0: 1.6 * student_t(5) / sqrt(5 / 3), u1: 'normal(0, 1.4)', x0: 'normal(2 * rho * u1, 2.8 * sqrt(1 - rho**2))'}
    features: [sex, sbp, x0]
    propensity: expit(-1.7 - 0.1 * sex + 0.4 * sbp)
    baseline: 5.9 + 0.8 * sex + 0.5 * sbp + u0
    effect: 0.45 + 0.1 * sex + 0.15 * sbp + u1
    assignment: row
    learners: [blended]
  uneven_noise:
    label: Uneven noise
    description: ''
    grid:
      n: [2000]
      rho: [0]
    variables: {sex: bernoulli(0.5), sbp: 'normal(0, 1)', u0: 'normal(0, 1.6 * exp(0.35 * sbp - 0.12))', u1: 'normal(0, 1.4)', x0: 'normal(2 * rho * u1, 2.8 * sqrt(1 - rho**2))'}
    features: [sex, sbp, x0]
    propensity: expit(-1.7 - 0.1 * sex + 0.4 * sbp)
    baseline: 5.9 + 0.8 * sex + 0.5 * sbp + u0
    effect: 0.45 + 0.1 * sex + 0.15 * sbp + u1
    assignment: row
    learners: [blended]
  trial:
    label: Gaussian, half treated
    description: ''
    grid:
      n: [2000]
      rho: [0]
    variables: {sex: bernoulli(0.5), sbp: 'normal(0, 1)', u0: 'normal(0, 1.6)', u1: 'normal(0, 1.4)', x0: 'normal(2 * rho * u1, 2.8 * sqrt(1 - rho**2))'}
    features: [sex, sbp, x0]
    propensity: '0.5'
    baseline: 5.9 + 0.8 * sex + 0.5 * sbp + u0
    effect: 0.45 + 0.1 * sex + 0.15 * sbp + u1
    assignment: row
    learners: [blended]
  trial_skewed:
    label: Skewed, half treated
    description: ''
    grid:
      n: [2000]
      rho: [0]
    variables: {sex: bernoulli(0.5), sbp: 'normal(0, 1)', u0: 'normal(0, 1.6)', u1: '1.4 * (lognormal(0, 0.75) / exp(0.75**2 / 2) - 1) / sqrt(exp(0.75**2) - 1)', x0: 'normal(2 * rho * u1, 2.8 * sqrt(1 - rho**2))'}
    features: [sex, sbp, x0]
    propensity: '0.5'
    baseline: 5.9 + 0.8 * sex + 0.5 * sbp + u0
    effect: 0.45 + 0.1 * sex + 0.15 * sbp + u1
    assignment: row
    learners: [blended]
  trial_responders:
    label: A quarter respond, half treated
    description: ''
    grid:
      n: [2000]
      rho: [0]
    variables: {sex: bernoulli(0.5), sbp: 'normal(0, 1)', u0: 'normal(0, 1.6)', u1: '1.4 * (0.97 * (bernoulli(0.25) - 0.25) / sqrt(0.1875) + normal(0, 0.243))', x0: 'normal(2 * rho * u1, 2.8 * sqrt(1 - rho**2))'}
    features: [sex, sbp, x0]
    propensity: '0.5'
    baseline: 5.9 + 0.8 * sex + 0.5 * sbp + u0
    effect: 0.45 + 0.1 * sex + 0.15 * sbp + u1
    assignment: row
    replicates: {'2000': 200, '20000': 50}
    learners: [blended]
  three_groups:
    label: Three groups
    description: ''
    grid:
      n: [2500]
    variables: {x: 'mvnormal(4, 0)', group: 'categorical(0.5, 0.3, 0.2)'}
    features: [x]
    propensity: expit(0.5 * x[0] - 0.4)
    baseline: x[0] + abs(x[1]) + normal(0, 1)
    effect: where(group == 0, -0.6, where(group == 1, 0.4, 4)) + normal(0, 0.2)
    assignment: row
    learners: [blended]
  few_harmed:
    label: Few are harmed
    description: ''
    grid:
      n: [2500]
    variables: {x: 'mvnormal(4, 0)', group: 'categorical(0.5, 0.3, 0.2)'}
    features: [x]
    propensity: expit(0.5 * x[0] - 0.4)
    baseline: x[0] + abs(x[1]) + normal(0, 1)
    effect: where(bernoulli(0.12), -4, 1) + normal(0, 0.3)
    assignment: row
    learners: [blended]
  opposite:
    label: Two opposite groups
    description: ''
    grid:
      n: [1500]
    variables: {x: 'mvnormal(4, 0)', group: 'categorical(0.5, 0.3, 0.2)'}
    features: [x]
    propensity: expit(0.5 * x[0] - 0.4)
    baseline: x[0] + abs(x[1]) + normal(0, 1)
    effect: 0.4 * x[2] + where(bernoulli(0.6), 1.2, -1.2) + normal(0, 0.5)
    assignment: row
    learners: [blended]
  gamma:
    label: Gamma, with ten features
    description: ''
    grid:
      n: [3000]
    variables: {x: 'mvnormal(10, 0.3)', group: 'categorical(0.5, 0.3, 0.2)'}
    features: [x]
    propensity: expit(0.6 * tanh(x[0] + x[1]) - 0.3 * x[2] - 0.7)
    baseline: sin(2 * x[0]) + x[1] * x[2] + sum(x[3:8]) / 3 + logistic(0, 0.6)
    effect: gamma(2, 1) - 1 + 0.5 * (x[0] > 0)
    assignment: row
    learners: [blended]
  mostly_helped:
    label: Mostly helped, with heavy tails
    description: ''
    grid:
      n: [1000]
    variables: {x: 'mvnormal(4, 0)', group: 'categorical(0.5, 0.3, 0.2)'}
    features: [x]
    propensity: expit(0.5 * x[0] - 0.4)
    baseline: x[0] + abs(x[1]) + normal(0, 1)
    effect: 1.2 + 0.7 * student_t(6)
    assignment: row
    learners: [blended]
  variance_by_feature:
    label: Variance depends on a feature
    description: ''
    grid:
      n: [1500]
    variables: {x: 'mvnormal(4, 0)'}
    features: [x]
    propensity: expit(0.5 * x[0])
    baseline: x[0] + normal(0, 0.3)
    effect: where(x[2] > 0, 1, normal(-1, 3))
    assignment: row
    learners: [blended]
  nonresponders:
    label: 70% do not respond
    description: ''
    grid:
      n: [1500]
    variables: {x: 'mvnormal(4, 0)'}
    features: [x]
    propensity: expit(0.5 * x[0])
    baseline: x[0] + 0.5 * x[1] + normal(0, 1)
    effect: 4 * bernoulli(0.3)
    assignment: row
    learners: [blended]
  dispersed_responders:
    label: Half respond, by varying amounts
    description: ''
    grid:
      n: [1500]
    variables: {x: 'mvnormal(4, 0)'}
    features: [x]
    propensity: expit(0.5 * x[0])
    baseline: x[0] + 0.5 * x[1] + normal(0, 1)
    effect: bernoulli(0.5) * normal(2, 1)
    assignment: row
    learners: [blended]
  null_subgroup:
    label: No effect in a subgroup
    description: ''
    grid:
      n: [1500]
    variables: {x: 'mvnormal(4, 0)'}
    features: [x]
    propensity: expit(0.5 * x[0])
    baseline: x[0] + 0.5 * x[1] + normal(0, 1)
    effect: where(x[2] > 0, 2, 0)
    assignment: row
    learners: [blended]
  sharp_null:
    label: No effect
    description: ''
    grid:
      n: [600]
    variables: {x: 'mvnormal(4, 0)'}
    features: [x]
    propensity: expit(0.5 * x[0])
    baseline: x[0] + 0.5 * x[1] + normal(0, 1)
    effect: '0'
    assignment: row
    learners: [blended]
  heteroscedastic_noise:
    label: Strongly heteroscedastic noise
    description: ''
    grid:
      n: [1500]
    variables: {x: 'mvnormal(4, 0)'}
    features: [x]
    propensity: expit(x[0])
    baseline: x[0] + normal(0, exp(x[0]))
    effect: '0.5'
    assignment: row
    learners: [blended]
  ordinal:
    label: Ordinal outcome
    description: ''
    grid:
      n: [2000]
    variables: {x: 'mvnormal(2, 0)', latent: '0.4 * x[0] + normal(0, 1.1)'}
    features: [x]
    propensity: '0.5'
    baseline: clip(round(latent), -3, 3)
    treated_outcome: clip(round(latent + 0.3), -3, 3)
    assignment: row
    learners: [blended]
  rounded:
    label: Rounded outcome
    description: ''
    grid:
      n: [1500]
    variables: {x: 'mvnormal(4, 0)', latent: '500 + 100 * x[0] + normal(0, 10)'}
    features: [x]
    propensity: expit(0.5 * x[0])
    baseline: 10 * round(latent / 10)
    treated_outcome: 10 * round((latent + 3) / 10)
    assignment: row
    learners: [blended]
  convex_baseline:
    label: Skewed income, convex baseline
    description: ''
    grid:
      n: [6000]
    variables: {income: 'clip(33 * lognormal(0, 0.55), 10, 200)', unrelated: 'normal(0, 1)'}
    features: [income, unrelated]
    propensity: clip(0.42 + 0.25 * log(income / 33), 0.15, 0.65)
    baseline: 0.007 * income**2 + 0.5 * income * (lognormal(0, 1.2) - exp(0.72))
    effect: 0.005 * income**2 + 1
    assignment: row
    learners: [blended]
  helped_or_harmed:
    label: Helped, harmed or unaffected
    description: ''
    grid:
      n: [2000]
    variables: {x: 'mvnormal(5, 0.2)', group: 'categorical(0.55, 0.3, 0.15)'}
    features: [x]
    propensity: expit(0.4 * x[0] - 0.3 * x[3] - 0.3)
    baseline: x[0] + 0.5 * x[3] ** 2 + gamma(4, 0.5)
    effect: where(group == 0, 0, where(group == 1, normal(3, 0.5), normal(-2.5, 0.5)))
    assignment: row
    learners: [blended]
  hidden_nonresponders:
    label: 30% do not respond to a small effect
    description: ''
    grid:
      n: [1500]
    variables: {x: 'mvnormal(4, 0)'}
    features: [x]
    propensity: expit(0.5 * x[0])
    baseline: x[0] + 0.5 * x[1] + normal(0, 1)
    effect: bernoulli(0.7) * normal(1, 0.3)
    assignment: row
    learners: [blended]
  nonadherence:
    label: 35% do not take the treatment
    description: ''
    grid:
      n: [1200]
    variables: {x: 'mvnormal(5, 0.2)'}
    features: [x]
    propensity: '0.5'
    baseline: x[0] + 0.5 * x[1] * x[2] + student_t(6)
    effect: bernoulli(0.65) * lognormal(1, 0.4)
    assignment: row
    learners: [blended]
  small_benefit:
    label: A tiny benefit or a large harm
    description: ''
    grid:
      n: [2000]
    variables: {x: 'mvnormal(5, 0.2)'}
    features: [x]
    propensity: expit(0.4 * x[0] - 0.3 * x[3] - 0.3)
    baseline: x[0] + tanh(2 * x[3]) + normal(0, 1)
    effect: where(bernoulli(0.7), 0.15, normal(-3, 1))
    assignment: row
    learners: [blended]
  scaled_effect:
    label: Effect proportional to a feature
    description: ''
    grid:
      n: [2000]
    variables: {x: 'mvnormal(5, 0.2)'}
    features: [x]
    propensity: expit(0.4 * x[0] - 0.3 * x[3] - 0.3)
    baseline: x[0] + tanh(2 * x[3]) + laplace(0, 0.6)
    effect: exp(0.5 * x[1]) * normal(0.6, 1)
    assignment: row
    learners: [blended]
  carriers:
    label: Only carriers respond, in clusters
    description: ''
    grid:
      n: [2000]
    variables: {x: 'mvnormal(5, 0.2)', carrier: bernoulli(0.6)}
    features: [x, carrier]
    propensity: expit(0.4 * x[0] - 0.3 * x[3] - 0.3)
    baseline: x[0] + 0.5 * carrier + per_cluster(normal(0, 0.4)) + student_t(8)
    effect: carrier * (gamma(3, 0.5) - 0.3)
    cluster_size: 10 + poisson(10)
    assignment: row
    learners: [blended]
  side_effects:
    label: More are harmed than helped
    description: ''
    grid:
      n: [2500]
    variables: {x: 'mvnormal(5, 0.2)', group: 'categorical(0.5, 0.35, 0.15)'}
    features: [x]
    propensity: expit(0.4 * x[0] - 0.3 * x[3] - 0.3)
    baseline: x[0] + abs(x[3]) + logistic(0, 0.55)
    effect: where(group == 0, 0, where(group == 1, -gamma(6, 0.5), uniform(2, 5)))
    assignment: row
    learners: [blended]
  early_discontinuation:
    label: 45% stop the treatment early
    description: ''
    grid:
      n: [1800]
    variables: {x: 'mvnormal(5, 0.2)'}
    features: [x]
    propensity: expit(0.4 * x[0] - 0.3 * x[3] - 0.3)
    baseline: 0.8 * x[0] + sin(x[2]) + gamma(9, 0.3)
    effect: bernoulli(0.55) * (uniform(1, 4) + 0.3 * x[4])
    assignment: row
    learners: [blended]
  rare_reactions:
    label: A quarter react, in either direction
    description: ''
    grid:
      n: [3000]
    variables: {x: 'mvnormal(5, 0.2)'}
    features: [x]
    propensity: expit(0.4 * x[0] - 0.3 * x[3] - 0.3)
    baseline: x[0] + 0.4 * x[1] ** 2 + normal(0, 0.8)
    effect: bernoulli(0.25) * laplace(-1, 2)
    assignment: row
    learners: [blended]
