test_that("a fit grown from 10 to 30 members is the fit of 30", {
  data <- simulated()
  sized <- function(times, ...) quick(..., times = times)
  expect_same_fit(netbag_grow(sized(10, y ~ ., data), data, 20), sized(30, y ~ ., data))
  grown <- netbag_grow(sized(2, data[1:2], data$f, weights = data$b), data, 3, weights = data$b)
  expect_same_fit(grown, sized(5, data[1:2], data$f, weights = data$b))
  recipe <- recipes::step_log(recipes::recipe(y ~ ., data), b)
  expect_same_fit(netbag_grow(sized(2, recipe, data), data, 3), sized(5, recipe, data))
})

test_that("a density network grows on its stored pilot, and kept predictions need their rows", {
  data <- simulated()
  sized <- function(times) {
    quick(
      y ~ ., data,
      times = times, hidden_units = NULL, network = net_density(8, 4), new_data = data[1:4, ],
      control = netbag_control(keep = "predictions")
    )
  }
  expect_same_fit(netbag_grow(sized(2), data, 3, new_data = data[1:4, ]), sized(5))
  expect_failure_of(netbag_grow(sized(2), data, 3), "data", "the same rows to predict")
})

test_that("growing refuses other data and a wrong number", {
  fit <- quick(mpg ~ ., mtcars)
  expect_failure_of(netbag_grow(fit, transform(mtcars, mpg = rev(mpg)), 1), "data", "not the data")
  expect_failure_of(netbag_grow(fit, mtcars, 0), "option", "`times`")
  expect_failure_of(netbag_grow(fit, mtcars), "option", "`times`")
})

test_that("c() joins parts in any order, and fits of other seeds", {
  part <- function(...) quick(mpg ~ log(wt), mtcars, ...)
  expect_same_fit(c(part(first_member = 4), part()), part(times = 6))
  joined <- c(part(), part(seed = 2))
  expect_identical(
    predict(joined, mtcars, "members"),
    cbind(predict(part(), mtcars, "members"), predict(part(seed = 2), mtcars, "members"))
  )
  expect_gt(glance(joined)$oob_rows, glance(part())$oob_rows)
})

test_that("c() refuses other fits and repeated members", {
  fit <- quick(mpg ~ ., mtcars)
  expect_failure_of(c(fit, fit), "argument", "repeats member 1")
  expect_failure_of(c(fit, quick(mpg ~ ., mtcars, seed = 2, epochs = 6)), "argument", "`epochs`")
  expect_failure_of(c(fit, quick(mpg ~ ., mtcars[-1, ], seed = 2)), "argument", "other data")
  expect_failure_of(c(fit, 1), "argument", "must come from netbag()")
})

test_that("density fits that were held to other variances are not joined", {
  density <- function(...) quick(mpg ~ wt, mtcars, hidden_units = NULL, network = net_density(3, 3), ...)
  expect_failure_of(
    c(density(pilot_variance = 5), density(pilot_variance = 50, seed = 2)), "argument", "`pilot_variance`"
  )
  expect_failure_of(c(density(), density(pilot_variance = 50, seed = 2)), "argument", "`pilot_variance`")
  expect_identical(c(density(), density(seed = 2))$about$members, 6)
})

test_that("growing stops at the limit on members", {
  fit <- quick(mpg ~ wt, mtcars, times = 2, epochs = 1, hidden_units = 1)
  expect_failure_of(netbag_grow(fit, mtcars, times = 1e5), "option", "the limit is 100000")
})
