# grf's difference in restricted mean survival time, for simulated.csv and for the German Breast Cancer Study Group's
# cohort in the survival package. incomplete.py runs this script in a temporary directory.
features <- c("age", "meno", "size", "grade", "nodes", "pgr", "er")
gbsg <- with(survival::gbsg, cbind(survival::gbsg[features], time = rfstime, event = status, arm = hormon))
write.csv(gbsg, "gbsg.csv", row.names = FALSE)

estimate_ate <- function(name, horizon) {
  data <- read.csv(paste0(name, ".csv"))
  X <- as.matrix(data[setdiff(names(data), c("time", "event", "arm"))])
  forest <- grf::causal_survival_forest(
    X, data$time, data$arm, data$event,
    horizon = horizon, failure.times = seq(0, horizon, length.out = 200), num.trees = 500, num.threads = 1, seed = 1
  )
  ate <- grf::average_treatment_effect(forest)
  data.frame(name, horizon, ate = ate[[1]], se = ate[[2]])
}
write.csv(rbind(estimate_ate("simulated", 2), estimate_ate("gbsg", 1460)), "grf.csv", row.names = FALSE)
