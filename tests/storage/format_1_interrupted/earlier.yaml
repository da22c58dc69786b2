name: interrupted
replicates: 4
bootstrap: {resamples: 5, replicates: 2}
methods: [extended]
learners: {quick: {n_estimators: 40}}
scenarios:
  main: {extends: main, grid: {n: [100], rho: [1]}}
