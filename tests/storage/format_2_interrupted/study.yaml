name: interrupted
seed: 3
replicates: 2
methods: [extended, mixture, {name: mine, python: "mine.py:estimate", params: {scale: 0.5}}]
estimands: [ate, sd, pep, quantile(0.1), below(-1), cate_rmse, distance]
learners:
  native: {n_estimators: 60}
  econml: {forest: econml, n_estimators: 60}
  blended: {n_estimators: 60, nuisances: blended}
  models:
    n_estimators: 60
    outcome: {python: "mine.py:build_model", params: {alpha: 2.0}}
    propensity: {model: LogisticRegression, params: {C: 0.5}}
scenarios:
  linear:
    grid: {n: [120], slope: [0.5]}
    variables:
      age: normal(0, 1)
    features: [age]
    propensity: expit(0.3 * age)
    baseline: age + normal(0, 1)
    effect: 1 + slope * age + normal(0, 1)
    cate: 1 + slope * age
    learners: [econml, blended, models]
  clustered:
    grid: {n: [120]}
    variables:
      age: normal(0, 1)
    cluster_size: 2 + poisson(2)
    assignment: cluster
    features: [age]
    propensity: 0.5
    baseline: age + per_cluster(normal(0, 0.5)) + normal(0, 1)
    effect: 1 + age + normal(0, 1)
    cate: 1 + age
    learners: [native]
  plasmode:
    covariates: cohort.csv
    grid: {n: [120]}
    features: [age, smoker]
    propensity: expit(0.02 * (age - 50))
    baseline: age / 10 + normal(0, 1)
    effect: 2 - smoker_yes + normal(0, 1)
    cate: 2 - smoker_yes
    learners: [native]
    bootstrap: {resamples: 60, replicates: 1, stop_early: true}
