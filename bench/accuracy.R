# Error of netbag's defaults relative to ranger's: 3-fold RMSE, or root Brier score for classes.
#
#     Rscript bench/accuracy.R [tuning named held_out]

source("bench/datasets.R", local = TRUE)

# Both take the training rows and new predictors, and return a vector or a matrix of probabilities.
with_ranger <- function(x, y, new_x) {
  forest <- ranger::ranger(x = x, y = y, probability = is.factor(y), verbose = FALSE)
  stats::predict(forest, new_x)$predictions
}

with_netbag <- function(x, y, new_x, ...) {
  fit <- netbag::netbag(x, y, ...)
  # A fold may hold levels that the others lack.
  predicted <- suppressWarnings(stats::predict(fit, new_x, if (is.factor(y)) "prob" else "numeric"))
  if (is.factor(y)) `colnames<-`(as.matrix(predicted), levels(y)) else predicted$.pred
}

squared_errors <- function(predicted, y) {
  if (!is.factor(y)) {
    return((predicted - y)^2)
  }
  is_observed <- outer(as.character(y), colnames(predicted), "==")
  rowSums((predicted - is_observed)^2) + (rowSums(is_observed) == 0)
}

cross_validate <- function(data, learner, ...) {
  set.seed(2)
  fold <- sample(rep_len(1:3, length(data$y)))
  errors <- lapply(1:3, function(held) {
    train <- fold != held
    y <- if (is.factor(data$y)) droplevels(data$y[train]) else data$y[train]
    squared_errors(learner(data$x[train, ], y, data$x[!train, ], ...), data$y[!train])
  })
  sqrt(mean(unlist(errors)))
}

geometric_mean <- function(values) exp(mean(log(values)))

report <- function(group, loaders) {
  ratios <- vapply(loaders, function(load) {
    cross_validate(load(), with_netbag) / cross_validate(load(), with_ranger)
  }, numeric(1))
  cat(sprintf("\n%s: geometric mean %.3f, worst %.3f\n", group, geometric_mean(ratios), max(ratios)))
  print(round(ratios, 3))
}

if (sys.nframe() == 0) {
  groups <- commandArgs(trailingOnly = TRUE)
  for (group in if (length(groups) > 0) groups else names(datasets)) report(group, datasets[[group]])
}
