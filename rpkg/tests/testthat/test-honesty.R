titanic <- as.data.frame(Titanic)
survival <- Survived ~ Class + Sex + Age
first_class_woman <- data.frame(Class = "1st", Sex = "Female", Age = "Adult")

test_that("copied rows stay on one side of a bag", {
  data <- noise(200, 10)
  fit <- netbag(y ~ ., data[rep(1:200, 2), ], times = 10, seed = 1)
  expect_lt(r_squared(fit), 0.03)
  fresh <- noise(2000, 10, seed = 2)
  bounds <- predict(fit, fresh, "pred_int", 0.9)
  expect_equal(mean(fresh$y > bounds$.pred_lower & fresh$y < bounds$.pred_upper), 0.9, tolerance = 0.06)
  expect_identical(fitted(fit)[201:400], fitted(fit)[1:200])
  expect_false(anyNA(residuals(fit)))
  expect_identical(nobs(fit), 400L)
  expect_output(print(fit), "Copies: +200 rows")
})

test_that("frequency weights give the fit of the expanded rows", {
  fit <- netbag(survival, titanic, weights = Freq, times = 10, seed = 1)
  expect_equal(predict(fit, first_class_woman, "prob")$.pred_Yes, 0.97, tolerance = 0.03)
  expect_equal(summary(fit)$out_of_bag$accuracy, 0.79, tolerance = 0.02)
  expect_output(print(fit), "2,201 individuals")
  expect_identical(is.na(fitted(fit)[, 1]), titanic$Freq == 0)

  fit <- quick(survival, titanic, weights = Freq)
  expected <- predict(fit, titanic, "prob")
  expanded <- titanic[rep(seq_len(nrow(titanic)), titanic$Freq), ]
  expect_identical(predict(quick(survival, expanded), titanic, "prob"), expected)
  expect_equal(predict(quick(survival, titanic, weights = Freq / sum(Freq)), titanic, "prob"), expected)
  expect_same_fit(netbag_grow(quick(survival, titanic, weights = Freq, times = 1), titanic, 2), fit)
  expect_identical(netbag_importance(fit, titanic)$variable[1], "Sex")
  by_vector <- quick(survival, titanic, weights = unname(c(Titanic)))
  expect_equal(
    netbag_effects(by_vector, titanic, method = "ame"), netbag_effects(fit, titanic, method = "ame")
  )
})

expect_no_out_of_bag <- function(fit, data, name) {
  refused <- function(code) expect_failure_of(code, "option", name) # nolint: object_usage_linter.
  refused(fitted(fit))
  refused(predict(fit))
  refused(predict(fit, data, "conf_int"))
  refused(netbag::netbag_importance(fit, data))
  refused(netbag::tidy(fit, "error"))
  refused(plot(fit, "oob"))
  testthat::expect_output(print(fit), name, fixed = TRUE)
  testthat::expect_true(all(is.na(netbag::glance(fit)[7:9])))
  testthat::expect_identical(nrow(predict(fit, data)), nrow(data))
}

test_that("a step that saw the outcome rules out out-of-bag results, by name", {
  data <- transform(noise(100, 40), y = factor(y > 0))
  recipe <- recipes::step_classdist(recipes::recipe(y ~ ., data), recipes::all_predictors(), class = "y")
  expect_no_out_of_bag(quick(recipe, data), data, "step_classdist()")
  model <- parsnip::set_engine(parsnip::mlp("classification", epochs = 2), "netbag", times = 2)
  flow <- parsnip::fit(workflows::workflow(recipe, model), data)
  expect_failure_of(predict(flow, data, "conf_int"), "option", "step_classdist()")

  data <- transform(noise(100, 4), x1 = replace(x1, 1:30, NA))
  recipe <- recipes::step_impute_linear(
    recipes::recipe(y ~ ., data), x1, impute_with = recipes::imp_vars(y), skip = TRUE
  )
  expect_no_out_of_bag(quick(recipe, data), data, "step_impute_linear()")
})

test_that("a term that saw the outcome does too, and predicts without it", {
  data <- transform(noise(200, 2), g = rep(1:50, 4))
  fit <- quick(y ~ x1 + ave(y, g), data)
  expect_no_out_of_bag(fit, data, "ave(y, g)")
  expect_failure_of(predict(fit, data, "pred_int"), "option", "ave(y, g)")
  expect_row_wise(fit, data[c("x1", "g")])
  path <- withr::local_tempfile()
  netbag_save(fit, path)
  expect_failure_of(fitted(netbag_load(path)), "option", "ave(y, g)")
})

test_that("steps that only change or pick by the outcome keep their out-of-bag results", {
  data <- simulated()
  recipe <- recipes::recipe(y ~ ., data) |>
    recipes::step_filter(y > 1) |>
    recipes::step_normalize(recipes::all_numeric(), skip = TRUE) |>
    recipes::step_dummy(f) |>
    recipes::step_pca(a, b)
  expect_gt(summary(quick(recipe, data))$out_of_bag$rows, 0)
  expect_gt(summary(quick(I(y / b) ~ a + scale(b), data))$out_of_bag$rows, 0)
})

test_that("rows that a recipe draws with replacement are copies", {
  data <- noise(200, 10)
  recipe <- recipes::step_sample(recipes::recipe(y ~ ., data), replace = TRUE)
  expect_lt(r_squared(withr::with_seed(1, netbag(recipe, data, times = 10))), 0.03)
})

test_that("the notation for random effects points to resample_groups()", {
  for (formula in c(weight ~ Time + (1 | Chick), weight ~ (Time || Chick), weight ~ Time + Error(Chick))) {
    expect_failure_of(quick(formula, ChickWeight), "data", "resample_groups(Chick)")
  }
  expect_s3_class(quick(weight ~ I(Time > 4 | Diet == 1), ChickWeight), "netbag")
})
