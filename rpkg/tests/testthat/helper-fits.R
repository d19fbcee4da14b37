# A small, seeded fit. Options given here replace the usual ones.
quick <- function(..., times = 3, epochs = 5, hidden_units = 8, seed = 1) {
  netbag(..., times = times, epochs = epochs, hidden_units = hidden_units, seed = seed)
}

# Two numbers and a factor, which all bear on `y`.
simulated <- function(rows = 120, seed = 1) {
  withr::with_seed(seed, {
    data <- data.frame(
      a = stats::rnorm(rows),
      b = stats::runif(rows, 1, 2),
      f = factor(sample(c("u", "v", "w"), rows, replace = TRUE))
    )
    data$y <- data$a + 2 * data$b + (data$f == "v") + stats::rnorm(rows, sd = 0.3)
    data
  })
}

predictor_names <- function(fit) {
  summary(fit)$predictors$name
}

expect_same_fit <- function(actual, expected) {
  testthat::expect_identical(actual$model, expected$model)
}

expect_failure_of <- function(object, kind, text) {
  testthat::expect_error(object, text, fixed = TRUE, class = paste0("netbag_error_", kind))
}

# The torch engine is built exactly when LIBTORCH is set, so then its tests cannot be skipped.
skip_without_torch <- function() {
  testthat::skip_if(!nzchar(Sys.getenv("LIBTORCH")), "LIBTORCH is not set")
}

for_each_engine <- function(description, test) {
  for (engine in c("fused", "torch")) {
    testthat::test_that(paste0(description, " (", engine, ")"), {
      if (engine == "torch") skip_without_torch()
      test(engine)
    })
  }
}

# Waits until a background process has made `condition()` true.
wait_for <- function(condition, process) {
  deadline <- Sys.time() + 120
  while (!condition()) {
    if (!process$is_alive() || Sys.time() > deadline) stop("the process did not get that far")
    Sys.sleep(0.02)
  }
}

# Independent normal columns, `y` among them.
noise <- function(rows, columns, seed = 1) {
  data <- withr::with_seed(seed, as.data.frame(matrix(stats::rnorm(rows * columns), rows)))
  stats::setNames(data, c("y", paste0("x", seq_len(columns - 1))))
}

r_squared <- function(fit) summary(fit)$out_of_bag$r_squared

# Each row is predicted as it is among the others.
expect_row_wise <- function(fit, data, rows = c(1, 7, nrow(data))) {
  alone <- vapply(rows, function(row) stats::predict(fit, data[row, ])$.pred, 0)
  testthat::expect_equal(alone, stats::predict(fit, data)$.pred[rows], tolerance = 1e-6)
}
