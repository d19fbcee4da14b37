test_that("a term's summaries of the rows are those of training", {
  terms <- c(
    "I(wt - mean(wt))", "I(scale(wt))", "log(wt / max(wt))", "I(wt > median(wt))", "ave(wt, cyl)",
    "cut(wt, quantile(wt), include.lowest = TRUE)", "as.integer(factor(cyl))", "poly(wt, hp, degree = 2)",
    "factor(am, labels = c('auto', 'manual'))", "relevel(factor(cyl), '6')", "scale(wt):I(hp / sd(hp))",
    "offset(wt - mean(wt))", "splines::ns(wt - min(wt), 3)", "offset(rep(1, length(wt)))"
  )
  for (term in terms) expect_row_wise(quick(reformulate(c("qsec", term), "mpg"), mtcars), mtcars)
  expect_row_wise(quick(mpg ~ qsec, mtcars, offset = wt / max(wt)), mtcars)
  expect_identical(
    predict(quick(mpg ~ I(wt - mean(wt)), mtcars), mtcars),
    predict(quick(mpg ~ I(wt - 3.21725), mtcars), mtcars)
  )
})

test_that("the codes of a factor are those of training, and so is the outcome's scale", {
  data <- simulated()
  fit <- quick(scale(y) ~ a + as.integer(f), data)
  expect_identical(predict(fit, transform(data, f = factor(f, c("w", "v", "u")))), predict(fit, data))
  expect_equal(augment(fit, data[1:3, ])$.resid, augment(fit, data)$.resid[1:3])
})

test_that("a term that reads other rows is refused by name", {
  terms <- c(
    "cumsum(wt)", "rank(wt)", "cut(wt, 3)", "c(NA, diff(wt))", "seq_along(wt)", "jitter(wt)", "lagged(mpg)"
  )
  lagged <- function(x) c(NA, x[-length(x)])
  for (term in terms) {
    expect_failure_of(
      quick(reformulate(term, "mpg", env = environment()), mtcars), "data", paste0(term, "` reads other")
    )
  }
})

test_that("so is a step, and one that drops rows cannot predict", {
  start <- recipes::recipe(mpg ~ wt + hp, mtcars)
  expect_failure_of(quick(recipes::step_lag(start, wt), mtcars), "data", "step_lag() reads other rows")
  centred <- recipes::step_mutate(start, wt = wt - mean(wt))
  expect_failure_of(quick(centred, mtcars), "data", "step_mutate() reads other rows")
  fit <- quick(recipes::step_naomit(start, wt, skip = FALSE), mtcars)
  expect_failure_of(predict(fit, transform(mtcars, wt = replace(wt, 2, NA))), "data", "`skip = TRUE`")
})

test_that("predictions depend neither on the rows beside them nor on the order of named columns", {
  data <- simulated()
  makers <- c(
    "%s", "log(abs(%s))", "I(%1$s - median(%1$s))", "scale(%s)", "poly(%s, 2)", "I(%1$s / sum(%1$s^2))"
  )
  for (seed in 1:10) {
    withr::local_seed(seed)
    terms <- c("f", sprintf(sample(makers, 2), c("a", "b")))
    fit <- quick(reformulate(terms, "y"), data)
    rows <- sample(nrow(data), sample(5, 1), replace = TRUE)
    expect_equal(predict(fit, data[rows, sample(ncol(data))]), predict(fit, data)[rows, ], tolerance = 1e-6)
  }
})

test_that("the names that a matrix has are honoured", {
  fit <- quick(mpg ~ wt + hp + qsec, mtcars)
  expect_identical(predict(fit, with(mtcars, cbind(hp, wt, qsec + 0))), predict(fit, mtcars))
  expect_identical(predict(fit, with(mtcars, cbind(wt, hp + 0, qsec + 0))), predict(fit, mtcars))
  expect_failure_of(predict(fit, with(mtcars, cbind(hp, wt + 0, qsec + 0))), "data", "name every column")
  expect_failure_of(predict(fit, with(mtcars, cbind(wt, disp, qsec + 0))), "data", "no column `hp`")

  x <- with(mtcars, cbind(wt, hp, qsec + 0))
  fit <- quick(x, mtcars$mpg)
  expect_identical(predict(fit, x[, c(2, 1, 3)]), predict(fit, x))
  expect_identical(predict(fit, mtcars[c("hp", "wt", "qsec")]), predict(fit, x))
})

test_that("a helper brings only what it uses", {
  fit_with_helper <- function() {
    x <- unused <- runif(1e6)
    power <- 2
    inner <- function(x, left = 2) if (left == 0) x^power else inner(x, left - 1)
    helper <- function(x) {
      unused <- 1
      inner(x) * unused
    }
    quick(mpg ~ helper(wt), mtcars)
  }
  fit <- fit_with_helper()
  expect_lt(length(serialize(fit, NULL)), 1e5)
  expect_identical(
    predict(unserialize(serialize(fit, NULL)), mtcars),
    predict(quick(mpg ~ I(wt^2), mtcars), mtcars)
  )
})
