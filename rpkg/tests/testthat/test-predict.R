test_that("a numeric fit gives tidymodels' columns", {
  data <- simulated()
  fit <- quick(y ~ ., data, times = 10)
  expect_s3_class(predict(fit, data), "tbl_df")
  expect_equal(rowMeans(predict(fit, data, "members")), predict(fit, data)$.pred)
  expect_named(predict(fit, data, "density"), c(".pred", ".sd"))
  expect_named(predict(fit, data, "embedding", member = 2), paste0(".embedding_", 1:8))
  for (type in c("conf_int", "pred_int")) {
    wide <- predict(fit, data, type, level = 0.9)
    expect_named(wide, c(".pred_lower", ".pred_upper"))
    expect_true(all(wide$.pred_lower < predict(fit, data, type, level = 0.5)$.pred_lower))
  }
  quantiles <- predict(fit, data, "quantile", quantile_levels = c(0.95, 0.05))$.pred_quantile
  expect_identical(hardhat::extract_quantile_levels(quantiles), c(0.05, 0.95))
  expect_equal(as.matrix(quantiles), as.matrix(wide), ignore_attr = TRUE)
})

test_that("classes, probabilities and members agree", {
  fit <- quick(Species ~ ., iris)
  probabilities <- as.matrix(predict(fit, iris, "prob"))
  expect_identical(colnames(probabilities), paste0(".pred_", levels(iris$Species)))
  expected <- factor(levels(iris$Species)[max.col(probabilities, "first")], levels(iris$Species))
  expect_identical(predict(fit, iris)$.pred_class, expected)
  members <- predict(fit, iris, "members")
  expect_identical(dimnames(members)[[3]], levels(iris$Species))
  expect_equal(apply(members, c(1, 3), mean), probabilities, ignore_attr = TRUE)

  two <- quick(factor(am) ~ ., mtcars)
  expect_equal(rowMeans(predict(two, mtcars, "members")), predict(two, mtcars, "prob")$.pred_1)
})

test_that("several outcomes each get their columns", {
  data <- simulated()
  fit <- quick(y + b ~ ., data, times = 4)
  expect_identical(dim(predict(fit, data, "members")), c(120L, 4L, 2L))
  quantiles <- predict(fit, data, "quantile", quantile_levels = c(0.1, 0.9))
  expect_named(quantiles, c(".pred_quantile_y", ".pred_quantile_b"))
  upper <- predict(fit, data, "pred_int", level = 0.8)$.pred_upper_b
  expect_equal(as.matrix(quantiles$.pred_quantile_b)[, 2], upper)
})

test_that("fitted values are out of bag, and are what predict() gives with no data", {
  counts <- cbind(rep(0:1, each = 75), rep(c(0, 1, 1), 50))
  fit <- quick(Species ~ ., iris, times = 2, resample = resample_inbag(counts))
  expect_identical(is.na(fitted(fit)[, "setosa"]), rowSums(counts == 0) == 0)
  expect_equal(as.matrix(predict(fit, type = "prob")), fitted(fit), ignore_attr = TRUE)
  expect_equal(residuals(fit)[1, ], c(1, 0, 0) - fitted(fit)[1, ])
})

test_that("a question that the fit cannot answer is an error", {
  fit <- quick(mpg ~ ., mtcars)
  expect_failure_of(predict(fit, mtcars, "prob"), "option", "needs a factor outcome")
  expect_failure_of(predict(fit, mtcars, "link"), "option", "`type`")
  expect_failure_of(predict(fit, mtcars, "pred_int", level = 95), "option", "`level`")
  expect_failure_of(predict(fit, mtcars, newdata = mtcars), "argument", "not both")
  expect_failure_of(predict(fit, 1:10), "data", "`new_data` must be a data frame")
})

test_that("fits that take turns each predict for themselves", {
  data <- simulated()
  first <- function(seed) {
    gc()
    predict(quick(y ~ a, data, seed = seed), data[1, ])$.pred
  }
  expect_length(unique(vapply(1:6, first, 0)), 6)
})
