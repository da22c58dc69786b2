# CPU seconds of grf's forests and their out-of-bag predictions, on one thread.
# Usage: Rscript grf.R DATA.csv TREES MIN_NODE_SIZE REPEATS
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1])
tree_count <- as.integer(arguments[2])
X <- as.matrix(data[, setdiff(names(data), c("y", "a"))])
invisible(loadNamespace("grf"))

predict_oob_mean <- function(outcome, forest_size) {
  predict(grf::regression_forest(X, outcome, num.trees = forest_size, ci.group.size = 1, num.threads = 1))$predictions
}

fit_paper_model <- function() {
  m <- predict_oob_mean(data$y, max(50, tree_count / 4))
  e <- predict_oob_mean(data$a, max(50, tree_count / 4))
  predict_oob_mean(data$y^2, tree_count)
  predict(grf::causal_forest(X, data$y, data$a, Y.hat = m, W.hat = e, num.trees = tree_count,
                             min.node.size = as.integer(arguments[3]), num.threads = 1))
}

seconds <- replicate(as.integer(arguments[4]), sum(system.time(fit_paper_model())[c("user.self", "sys.self")]))
cat(median(seconds), "\n")
