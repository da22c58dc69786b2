# yaml-language-server: $schema=study.schema.json
name: shapes
description: What learning the effect's shape gains and costs, over shapes of the effect and of the noise.
seed: 1
replicates: 200
methods: [mixture, debiased, extended]
estimands: [ate, sd, pep, distance, variation_found]
learners:
  blended: {n_estimators: 200, nuisances: blended, label: Blended}
  forests: {n_estimators: 200, label: Forests alone}
scenarios:
  gaussian:
    extends: main
    label: Gaussian
    grid: {n: [200, 2000], rho: [0]}
  proxy:
    extends: main
    label: Gaussian, with a proxy
    grid: {n: [2000], rho: [0.5, 1]}
    learners: [blended]
  constant:
    extends: proxy
    label: Constant
    grid: {n: [2000], rho: [0]}
    effect: 0.5
  skewed:
    extends: proxy
    label: Skewed to the right
    grid: {n: [2000], rho: [0]}
    variables:
      u1: 1.4 * (lognormal(0, 0.75) / exp(0.75**2 / 2) - 1) / sqrt(exp(0.75**2) - 1)
  skewed_left:
    extends: skewed
    label: Skewed to the left
    variables:
      u1: 1.4 * (1 - exponential(1))
  laplace:
    extends: skewed
    label: Laplace
    variables:
      u1: laplace(0, 1.4 / sqrt(2))
  uniform:
    extends: skewed
    label: Uniform
    variables:
      u1: 1.4 * sqrt(3) * uniform(-1, 1)
  responders:
    extends: skewed
    label: A quarter respond
    grid: {n: [2000, 20000], rho: [0]}
    variables:
      u1: 1.4 * (0.97 * (bernoulli(0.25) - 0.25) / sqrt(0.1875) + normal(0, 0.243))
    replicates: {2000: 200, 20000: 50}
  spread_by_sex:
    extends: skewed
    label: Spread depends on sex
    variables:
      u1: (0.5 + sex) * normal(0, 1.4)
  skewed_noise:
    extends: skewed
    label: Skewed noise
    variables:
      u0: 1.6 * (lognormal(0, 0.75) / exp(0.75**2 / 2) - 1) / sqrt(exp(0.75**2) - 1)
      u1: normal(0, 1.4)
  heavy_noise:
    extends: skewed
    label: Heavy-tailed noise
    variables:
      u0: 1.6 * student_t(5) / sqrt(5 / 3)
      u1: normal(0, 1.4)
  uneven_noise:
    extends: skewed
    label: Uneven noise
    variables:
      u0: normal(0, 1.6 * exp(0.35 * sbp - 0.12))
      u1: normal(0, 1.4)
  trial:
    extends: skewed
    label: Gaussian, half treated
    variables:
      u1: normal(0, 1.4)
    propensity: 0.5
  trial_skewed:
    extends: skewed
    label: Skewed, half treated
    propensity: 0.5
  trial_responders:
    extends: responders
    label: A quarter respond, half treated
    grid: {n: [2000], rho: [0]}
    propensity: 0.5
  three_groups:
    label: Three groups
    grid: {n: [2500]}
    variables:
      x: mvnormal(4, 0)
      group: categorical(0.5, 0.3, 0.2)
    features: [x]
    propensity: expit(0.5 * x[0] - 0.4)
    baseline: x[0] + abs(x[1]) + normal(0, 1)
    effect: where(group == 0, -0.6, where(group == 1, 0.4, 4)) + normal(0, 0.2)
    learners: [blended]
  few_harmed:
    extends: three_groups
    label: Few are harmed
    effect: where(bernoulli(0.12), -4, 1) + normal(0, 0.3)
  opposite:
    extends: three_groups
    label: Two opposite groups
    grid: {n: [1500]}
    effect: 0.4 * x[2] + where(bernoulli(0.6), 1.2, -1.2) + normal(0, 0.5)
  gamma:
    extends: three_groups
    label: Gamma, with ten features
    grid: {n: [3000]}
    variables:
      x: mvnormal(10, 0.3)
    propensity: expit(0.6 * tanh(x[0] + x[1]) - 0.3 * x[2] - 0.7)
    baseline: sin(2 * x[0]) + x[1] * x[2] + sum(x[3:8]) / 3 + logistic(0, 0.6)
    effect: gamma(2, 1) - 1 + 0.5 * (x[0] > 0)
  mostly_helped:
    extends: three_groups
    label: Mostly helped, with heavy tails
    grid: {n: [1000]}
    effect: 1.2 + 0.7 * student_t(6)
  variance_by_feature:
    label: Variance depends on a feature
    grid: {n: [1500]}
    variables:
      x: mvnormal(4, 0)
    features: [x]
    propensity: expit(0.5 * x[0])
    baseline: x[0] + normal(0, 0.3)
    effect: where(x[2] > 0, 1, normal(-1, 3))
    learners: [blended]
  nonresponders:
    extends: variance_by_feature
    label: 70% do not respond
    baseline: x[0] + 0.5 * x[1] + normal(0, 1)
    effect: 4 * bernoulli(0.3)
  dispersed_responders:
    extends: nonresponders
    label: Half respond, by varying amounts
    effect: bernoulli(0.5) * normal(2, 1)
  null_subgroup:
    extends: nonresponders
    label: No effect in a subgroup
    effect: where(x[2] > 0, 2, 0)
  sharp_null:
    extends: nonresponders
    label: No effect
    grid: {n: [600]}
    effect: 0
  heteroscedastic_noise:
    extends: variance_by_feature
    label: Strongly heteroscedastic noise
    propensity: expit(x[0])
    baseline: x[0] + normal(0, exp(x[0]))
    effect: 0.5
  ordinal:
    label: Ordinal outcome
    grid: {n: [2000]}
    variables:
      x: mvnormal(2, 0)
      latent: 0.4 * x[0] + normal(0, 1.1)
    features: [x]
    propensity: 0.5
    baseline: clip(round(latent), -3, 3)
    treated_outcome: clip(round(latent + 0.3), -3, 3)
    learners: [blended]
  rounded:
    extends: ordinal
    label: Rounded outcome
    grid: {n: [1500]}
    variables:
      x: mvnormal(4, 0)
      latent: 500 + 100 * x[0] + normal(0, 10)
    propensity: expit(0.5 * x[0])
    baseline: 10 * round(latent / 10)
    treated_outcome: 10 * round((latent + 3) / 10)
  convex_baseline:
    label: Skewed income, convex baseline
    grid: {n: [6000]}
    variables:
      income: clip(33 * lognormal(0, 0.55), 10, 200)
      unrelated: normal(0, 1)
    features: [income, unrelated]
    propensity: clip(0.42 + 0.25 * log(income / 33), 0.15, 0.65)
    baseline: 0.007 * income**2 + 0.5 * income * (lognormal(0, 1.2) - exp(0.72))
    effect: 0.005 * income**2 + 1
    learners: [blended]
  helped_or_harmed:
    extends: scaled_effect
    label: Helped, harmed or unaffected
    variables:
      group: categorical(0.55, 0.3, 0.15)
    baseline: x[0] + 0.5 * x[3] ** 2 + gamma(4, 0.5)
    effect: where(group == 0, 0, where(group == 1, normal(3, 0.5), normal(-2.5, 0.5)))
  hidden_nonresponders:
    extends: nonresponders
    label: 30% do not respond to a small effect
    effect: bernoulli(0.7) * normal(1, 0.3)
  nonadherence:
    extends: scaled_effect
    label: 35% do not take the treatment
    grid: {n: [1200]}
    propensity: 0.5
    baseline: x[0] + 0.5 * x[1] * x[2] + student_t(6)
    effect: bernoulli(0.65) * lognormal(1, 0.4)
  small_benefit:
    extends: scaled_effect
    label: A tiny benefit or a large harm
    baseline: x[0] + tanh(2 * x[3]) + normal(0, 1)
    effect: where(bernoulli(0.7), 0.15, normal(-3, 1))
  # The method was chosen without the following scenarios.
  scaled_effect:
    label: Effect proportional to a feature
    grid: {n: [2000]}
    variables:
      x: mvnormal(5, 0.2)
    features: [x]
    propensity: expit(0.4 * x[0] - 0.3 * x[3] - 0.3)
    baseline: x[0] + tanh(2 * x[3]) + laplace(0, 0.6)
    effect: exp(0.5 * x[1]) * normal(0.6, 1)
    learners: [blended]
  carriers:
    extends: scaled_effect
    label: Only carriers respond, in clusters
    variables:
      carrier: bernoulli(0.6)
    cluster_size: 10 + poisson(10)
    features: [x, carrier]
    baseline: x[0] + 0.5 * carrier + per_cluster(normal(0, 0.4)) + student_t(8)
    effect: carrier * (gamma(3, 0.5) - 0.3)
  side_effects:
    extends: scaled_effect
    label: More are harmed than helped
    grid: {n: [2500]}
    variables:
      group: categorical(0.5, 0.35, 0.15)
    baseline: x[0] + abs(x[3]) + logistic(0, 0.55)
    effect: where(group == 0, 0, where(group == 1, -gamma(6, 0.5), uniform(2, 5)))
  early_discontinuation:
    extends: scaled_effect
    label: 45% stop the treatment early
    grid: {n: [1800]}
    baseline: 0.8 * x[0] + sin(x[2]) + gamma(9, 0.3)
    effect: bernoulli(0.55) * (uniform(1, 4) + 0.3 * x[4])
  rare_reactions:
    extends: scaled_effect
    label: A quarter react, in either direction
    grid: {n: [3000]}
    baseline: x[0] + 0.4 * x[1] ** 2 + normal(0, 0.8)
    effect: bernoulli(0.25) * laplace(-1, 2)
