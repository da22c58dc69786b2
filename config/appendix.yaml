# yaml-language-server: $schema=study.schema.json
# The paper names B.1 to B.5. Their parameters, and the last two scenarios, are this project's own.
name: appendix
description: The appendix scenarios, with this project's own parameters.
seed: 1
replicates: 200
methods: [crf, extended, debiased]
learners:
  native: {forest: native, label: Native}
  native_unorthogonalized: {forest: native, orthogonalize: false, label: Not orthogonalized}
scenarios:
  main:
    extends: main
    grid: {n: [2000], rho: [0]}
    learners: [native]

  b1_dependent:
    extends: main
    label: Dependent effect (B.1)
    description: B.1. The effect's deviation has correlation κ with the untreated outcome's, against Assumption 4.
    grid: {n: [2000], rho: [0], kappa: [-0.5, -0.25, 0.25, 0.5]}
    variables:
      u0: normal(1.6 * kappa * u1 / 1.4, 1.6 * sqrt(1 - kappa**2))
    learners: [native]

  b2_non_gaussian:
    extends: main
    label: Non-Gaussian effect (B.2)
    description: B.2. The hidden modifier is log-normal, centred and scaled to the same SD.
    grid: {n: [2000], rho: [0]}
    variables:
      u1: 1.4 * (lognormal(0, 0.75) / exp(0.75**2 / 2) - 1) / sqrt(exp(0.75**2) - 1)
    learners: [native]

  b3_non_linear:
    extends: main
    label: Non-linear effect (B.3)
    description: B.3. The effect is non-linear in sbp, and differs by sex.
    grid: {n: [2000], rho: [0, 0.5]}
    effect: 0.2 + 0.3 * sbp**2 + 0.6 * sex * sin(2 * sbp) + u1
    learners: [native]

  b4_confounders:
    extends: main
    label: More confounders (B.4)
    description: B.4. Two more features drive the treatment and the untreated outcome, but not the effect.
    grid: {n: [2000], rho: [0]}
    variables:
      c1: normal(0, 1)
      c2: bernoulli(0.5)
    features: [sex, sbp, x0, c1, c2]
    propensity: expit(-2 - 0.1 * sex + 0.4 * sbp + 0.5 * c1 + 0.5 * c2)
    baseline: 5.5 + 0.8 * sex + 0.5 * sbp + 0.8 * c1 + 0.8 * c2 + u0
    learners: [native, native_unorthogonalized]

  b5_randomized:
    extends: main
    label: Randomized (B.5)
    description: B.5. A randomized trial.
    grid: {n: [2000], rho: [0]}
    propensity: 0.5
    learners: [native, native_unorthogonalized]

  constant_effect:
    extends: main
    label: Constant effect
    description: One effect for everyone, so the true SD is 0 and the true PEP is 1.
    grid: {n: [2000], rho: [0]}
    effect: 0.5
    learners: [native]

  variance_by_sex:
    extends: main
    label: Variance by sex
    description: The effect varies three times as widely in one sex as in the other.
    grid: {n: [2000], rho: [0]}
    effect: 0.45 + 0.1 * sex + 0.15 * sbp + (0.5 + sex) * u1
    learners: [native]
