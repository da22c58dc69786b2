name: clusters
description: Clusters of unequal size, with an intraclass correlation of 0.2. The effect is constant if spread is 0.
replicates: 400
methods: [mixture]
estimands: [ate, sd, pep, variation_found]
learners:
  blended: {n_estimators: 200, nuisances: blended}
scenarios:
  by_row:
    grid: {n: [2000], clusters: [40, 200], spread: [0, 1.4]}
    cluster_size: 1 + poisson(gamma(3, (n / clusters - 1) / 3))
    variables:
      sex: bernoulli(0.5)
      sbp: normal(0, 1)
      wealth: per_cluster(normal(0, 1))
    features: [sex, sbp, wealth]
    propensity: expit(-0.5 + 0.4 * sbp)
    baseline: 5.9 + 0.8 * sex + 0.5 * sbp + 0.3 * wealth + per_cluster(normal(0, 1.6 * sqrt(0.2))) + normal(0, 1.6 * sqrt(0.8))
    effect: 0.5 + spread * normal(0, 1)
  by_cluster:
    extends: by_row
    assignment: cluster
    propensity: expit(0.4 * wealth)
