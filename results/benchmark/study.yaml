# Written by itedist: the resolved study behind these results. Each run replaces this file.
name: benchmark
description: Every built-in method on published designs for the CATE, scored on 1000 new rows.
seed: 1
replicates: 100
level: 0.95
test_size: 1000
methods: [mixture, debiased, extended, crf, s_learner, t_learner, x_learner, dr_learner, linear_dml]
estimands: [cate_rmse, ate, cate_coverage, cate_width, ite_coverage, ite_width]
labels: {}
learners:
  blended: {forest: native, n_estimators: 500, min_node_size: 5, orthogonalize: true, nuisances: blended, label: Stacked nuisances}
scenarios:
  nie_wager_a:
    label: Nie and Wager A
    description: Difficult nuisance functions and an easy CATE.
    grid:
      n: [500]
    variables: {x: normal_cdf(mvnormal(6)), wave: 'sin(pi * x[0] * x[1])', tau: '(x[0] + x[1]) / 2', center: 'wave + 2 * (x[2] - 0.5) ** 2 + x[3] + 0.5 * x[4]'}
    features: [x]
    propensity: clip(wave, 0.1, 0.9)
    baseline: center - tau / 2 + normal(0, 1)
    effect: tau
    cate: tau
    assignment: row
  nie_wager_b:
    label: Nie and Wager B
    description: A randomized trial.
    grid:
      n: [500]
    variables: {x: mvnormal(6), tau: 'x[0] + log1p(exp(x[1]))', center: 'max(x[0] + x[1], x[2], 0) + max(x[3] + x[4], 0)'}
    features: [x]
    propensity: '0.5'
    baseline: center - tau / 2 + normal(0, 1)
    effect: tau
    cate: tau
    assignment: row
  nie_wager_c:
    label: Nie and Wager C
    description: An easy propensity, a difficult baseline and a constant effect.
    grid:
      n: [500]
    variables: {x: mvnormal(6), tau: '1', center: '2 * log1p(exp(sum(x[:3])))'}
    features: [x]
    propensity: expit(-x[1] - x[2])
    baseline: center - tau / 2 + normal(0, 1)
    effect: tau
    cate: tau
    assignment: row
  nie_wager_d:
    label: Nie and Wager D
    description: The outcomes of the two arms are unrelated.
    grid:
      n: [500]
    variables: {x: mvnormal(6), tau: 'max(sum(x[:3]), 0) - max(x[3] + x[4], 0)', center: '(max(sum(x[:3]), 0) + max(x[3] + x[4], 0)) / 2'}
    features: [x]
    propensity: 1 / (1 + exp(-x[0]) + exp(-x[1]))
    baseline: center - tau / 2 + normal(0, 1)
    effect: tau
    cate: tau
    assignment: row
  spike:
    label: Wager and Athey’s spike
    description: A randomized trial whose CATE rises sharply in one corner (Wager and Athey 2018).
    grid:
      n: [500]
    variables: {x: normal_cdf(mvnormal(6)), tau: '4 * expit(12 * (x[0] - 0.5)) * expit(12 * (x[1] - 0.5))', center: '0'}
    features: [x]
    propensity: '0.5'
    baseline: center - tau / 2 + normal(0, 1)
    effect: tau
    cate: tau
    assignment: row
  independent_noise:
    label: Independent noise
    description: The spike with the propensity of Lei and Candès (2021) and independent noise in each arm, which violates Assumption 4.
    grid:
      n: [500]
    variables: {x: normal_cdf(mvnormal(6)), tau: '4 * expit(12 * (x[0] - 0.5)) * expit(12 * (x[1] - 0.5))', center: '0'}
    features: [x]
    propensity: (1 + beta_cdf(x[0], 2, 4)) / 4
    baseline: normal(0, 1)
    treated_outcome: tau + normal(0, 1)
    cate: tau
    assignment: row
