test_that("a formula, a data frame, a matrix and a recipe give the same fit", {
  data <- simulated()[c("a", "b", "y")]
  fit <- quick(y ~ ., data)
  expect_same_fit(quick(data = data, formula = y ~ a + b), fit)
  expect_same_fit(quick(data[1:2], data$y), fit)
  expect_same_fit(quick(as.matrix(data[1:2]), data["y"]), fit)
  expect_same_fit(quick(recipes::recipe(y ~ ., data), data), fit)
  expect_identical(predict(fit, as.matrix(data[3:1])), predict(fit, data))
})

test_that("columns without names are matched by position", {
  data <- simulated()
  x <- cbind(data$a, data$b)
  fit <- quick(x, data$y)
  expect_identical(predict(fit, x), predict(quick(y ~ a + b, data), data))
  expect_identical(predict(fit, data[1:2]), predict(fit, x))
  expect_failure_of(predict(fit, x[, 1, drop = FALSE]), "data", "2 predictors")
})

test_that("a recipe's steps, roles and case weights are used", {
  data <- transform(simulated(), id = paste0("row", 1:120))
  data$w <- hardhat::importance_weights(data$b)
  recipe <- recipes::recipe(y ~ ., data) |>
    recipes::update_role(id, new_role = "id") |>
    recipes::step_log(b)
  fit <- quick(recipe, data)
  by_hand <- quick(y ~ a + log(b) + f, data, weights = b)
  expect_identical(predict(fit, data), predict(by_hand, data))
  expect_failure_of(predict(fit, data[-1]), "data", "the recipe could not process")
  expect_warning(predict(fit, transform(data, f = "new")), "`f` has \"new\"")
  pooled <- quick(recipes::step_other(recipe, f, threshold = 0.33), data)
  expect_silent(predict(pooled, transform(data, f = "new")))
})

test_that("weights are a vector, a column or hardhat's case weights", {
  data <- simulated()
  w <- rep(1:3, 40)
  fit <- quick(y ~ ., data, weights = w)
  expect_false(identical(fitted(fit), fitted(quick(y ~ ., data))))
  with_column <- cbind(data, size = w)
  expect_same_fit(quick(y ~ ., with_column, weights = size), fit)
  expect_same_fit(quick(y ~ ., with_column, weights = "size"), fit)
  expect_same_fit(quick(with_column[-4], data$y, weights = size), fit)
  expect_same_fit(quick(y ~ ., data, weights = hardhat::frequency_weights(w)), fit)
  with_column$size <- hardhat::frequency_weights(w)
  expect_same_fit(quick(y ~ ., with_column), fit)
  expect_failure_of(quick(y ~ ., data, weights = -w), "data", "`weights` is negative in row 1")
  expect_failure_of(quick(y ~ ., data, weights = f), "data", "`weights` must be numeric")
  expect_failure_of(quick(y ~ ., data, weights = "none"), "data", "no column `none`")
})

test_that("an offset is computed again for new data, unless it was a vector", {
  data <- simulated()
  fit <- quick(y ~ a + offset(log(b)), data)
  expected <- predict(fit, data[1:5, ])
  expect_equal(predict(fit, transform(data[1:5, ], b = b * exp(1))), expected + 1,
    tolerance = 1e-5, ignore_attr = TRUE
  )
  expect_identical(predict(quick(y ~ a, data, offset = log(b)), data[1:5, ]), expected)
  from_vector <- quick(y ~ a, data, offset = log(data$b))
  expect_identical(predict(from_vector, data[1:5, ], offset = log(b)), expected)
  expect_failure_of(predict(from_vector, data), "data", "`offset` as a vector")
  expect_failure_of(predict(quick(y ~ a, data), data, offset = b), "data", "no `offset`")
  expect_failure_of(predict(fit, data, offset = b), "data", "no `offset` argument")
  expect_identical(predictor_names(quick(y ~ ., data, offset = b)), c("a", "f"))
})

test_that("a fit holds neither its predictors nor its caller's variables", {
  size_of_fit <- function(make) {
    data <- simulated()
    ballast <- stats::runif(1e6)
    degree <- 2
    length(serialize(eval(make), NULL)) / length(ballast)
  }
  expect_lt(size_of_fit(quote(quick(y ~ poly(a, degree), data, weights = b, offset = -b))), 0.1)
  expect_lt(size_of_fit(quote(quick(y ~ a, data, resample = resample_groups(f)))), 0.1)
  with_recipe <- quote(quick(recipes::step_mutate(recipes::recipe(y ~ ., data), c = a^degree), data))
  expect_lt(size_of_fit(with_recipe), 0.1)
})

test_that("other kinds of `x` are refused", {
  expect_failure_of(netbag(1:3, 1:3), "data", "must be a formula")
  expect_failure_of(netbag(matrix("a", 3), 1:3), "data", "character matrix")
  expect_failure_of(netbag(mtcars), "data", "`y`")
  expect_failure_of(netbag(mpg ~ ., list(1)), "data", "`data` must be a data frame")
})
