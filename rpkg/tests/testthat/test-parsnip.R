specify <- function(model, mode, ...) {
  parsnip::set_engine(model(mode, hidden_units = 8, epochs = 5, ...), "netbag", times = 3, seed = 1)
}

test_that("the engine is there whichever package is loaded first", {
  for (order in list(c("netbag", "parsnip"), c("parsnip", "netbag"))) {
    engines <- callr::r(args = list(order), function(order) {
      lapply(order, loadNamespace)
      c(parsnip::show_engines("mlp")$engine, parsnip::show_engines("bag_mlp")$engine)
    })
    expect_identical(sum(engines == "netbag"), 4L)
  }
})

test_that("both models give netbag's own predictions, of every type", {
  data <- simulated()
  data$a[2] <- NA
  numbers <- quick(y ~ ., data, penalty = 0.1)
  classes <- quick(f ~ ., data)
  same <- function(wrapped, own, type, ...) {
    for (rows in list(data[1:3, ], data[1, ])) {
      expect_identical(c(predict(wrapped, rows, type, ...)), c(predict(own, rows, type, ...)))
    }
  }
  for (model in list(parsnip::mlp, parsnip::bag_mlp)) {
    fit <- parsnip::fit(specify(model, "regression", penalty = 0.1), y ~ ., data)
    same(fit, numbers, "numeric")
    same(fit, numbers, "pred_int", level = 0.8)
    same(fit, numbers, "conf_int", level = 0.7)
    members <- predict(fit, data, "raw", opts = list(type = "members"))
    expect_identical(members, predict(numbers, data, "members"))

    fit <- parsnip::fit_xy(specify(model, "classification"), data[-3], data$f)
    same(fit, classes, "class")
    same(fit, classes, "prob")
    same(fit, classes, "conf_int", level = 0.7)
  }
})

test_that("offsets, several outcomes and a predictor named `weights` get through", {
  data <- simulated()
  data$weights <- data$a
  model <- specify(parsnip::mlp, "regression")
  for (formula in c(y ~ a + offset(b), cbind(y, b) ~ a, y ~ weights)) {
    fit <- parsnip::fit(model, formula, data)
    expect_identical(predict(fit, data), predict(quick(formula, data), data))
  }
  weights <- hardhat::importance_weights(data$b)
  weighted <- parsnip::fit(model, y ~ weights, data, case_weights = weights)
  expect_same_fit(weighted$fit, quick(y ~ weights, data, weights = b))
})

test_that("a workflow takes a recipe and case weights", {
  data <- simulated()
  data$w <- hardhat::frequency_weights(rep(1:3, 40))
  recipe <- recipes::step_log(recipes::recipe(y ~ ., data), b)
  flow <- workflows::workflow(recipe, specify(parsnip::bag_mlp, "regression"))
  fit <- parsnip::fit(workflows::add_case_weights(flow, w), data)
  own <- quick(recipe, data)
  expect_identical(predict(fit, data), predict(own, data))
  expect_false(identical(predict(fit, data), predict(quick(y ~ a + log(b) + f, data[1:4]), data)))
  interval <- predict(fit, data, "pred_int", level = 0.8)
  expect_identical(c(interval), c(predict(own, data, "pred_int", 0.8)))
})

test_that("tune_grid() tunes main arguments over their own ranges, and engine arguments", {
  withr::local_seed(1)
  data <- simulated()
  tune <- hardhat::tune
  model <- parsnip::mlp("classification", hidden_units = tune(), activation = tune(), epochs = 5) |>
    parsnip::set_engine("netbag", times = 2)
  tuned <- tune::tune_grid(model, f ~ ., rsample::vfold_cv(data, 2), grid = 3)
  metrics <- tune::collect_metrics(tuned)
  expect_identical(unique(metrics$n), 2L)
  expect_length(unique(metrics$mean[metrics$.metric == "brier_class"]), 3)
  expect_gte(min(metrics$hidden_units), 16)

  model <- parsnip::bag_mlp("regression", hidden_units = 8, epochs = 50) |>
    parsnip::set_engine("netbag", times = 2, learn_rate = tune())
  grid <- data.frame(learn_rate = c(1e-6, 0.02))
  tuned <- tune::tune_grid(model, y ~ ., rsample::vfold_cv(data, 2), grid = grid)
  expect_identical(tune::select_best(tuned, metric = "rmse")$learn_rate, 0.02)
})

test_that("`penalty` goes with `dropout`, and `batch_size` has a range", {
  model <- function(engine, ...) {
    parsnip::set_engine(parsnip::mlp("regression", penalty = 0.1, dropout = 0.2, epochs = 2), engine, ...)
  }
  settings <- summary(parsnip::fit(model("netbag", times = 2, batch_size = 8), mpg ~ ., mtcars)$fit)$settings
  expect_identical(c(settings$learning$network$dropout, settings$batch_size), c(0.2, 8))
  flow <- workflows::workflow(mpg ~ ., model("netbag", times = 2))
  expect_identical(
    summary(hardhat::extract_fit_engine(parsnip::fit(flow, mtcars)))$settings$learning$network$dropout, 0.2
  )
  expect_error(parsnip::fit(model("nnet"), mpg ~ ., mtcars), "Both weight decay and dropout")
  tuned <- hardhat::extract_parameter_dials(model("netbag", batch_size = hardhat::tune()), "batch_size")
  expect_identical(unlist(dials::range_get(tuned), use.names = FALSE), c(16, 512))
})
