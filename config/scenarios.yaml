# The main scenario of Post et al. (2024). Any study takes it with `extends: main`.
scenarios:
  main:
    label: Main
    description: The main scenario of Post et al. (2024). The feature x0 has correlation ρ with a hidden effect modifier.
    grid:
      n: [200, 2000, 20000]
      rho: [0, 0.25, 0.5, 0.75, 1]
    variables:
      sex: bernoulli(0.5)
      sbp: normal(0, 1)
      u0: normal(0, 1.6)
      u1: normal(0, 1.4)  # the hidden modifier
      x0: normal(2 * rho * u1, 2.8 * sqrt(1 - rho**2))  # its measured proxy
    features: [sex, sbp, x0]
    propensity: expit(-1.7 - 0.1 * sex + 0.4 * sbp)
    baseline: 5.9 + 0.8 * sex + 0.5 * sbp + u0
    effect: 0.45 + 0.1 * sex + 0.15 * sbp + u1
    cate: 0.45 + 0.1 * sex + 0.15 * sbp + rho * x0 / 2
