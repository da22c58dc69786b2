# Usage: Rscript designs.R DATA.csv SEEDS. Prints a CSV row of grf's estimates for each design and seed.
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1])
X <- data[c("x0", "x1", "x2")]
for (design in c("clusters", "weights", "both")) {
  for (seed in seq_len(as.integer(arguments[2]))) {
    forest <- grf::causal_forest(
      X, data$y, data$t,
      clusters = if (design != "weights") data$cluster,
      sample.weights = if (design != "clusters") data$weight,
      num.threads = 1, seed = 100000 * seed # adjacent seeds share most of their trees
    )
    estimates <- c(
      grf::average_treatment_effect(forest),
      grf::average_treatment_effect(forest, target.sample = "treated"),
      grf::best_linear_projection(forest, X["x0"])["x0", 1:2]
    )
    cat(design, estimates, sep = ",")
    cat("\n")
  }
}
