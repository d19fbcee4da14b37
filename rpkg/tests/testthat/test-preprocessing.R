recipe_of <- function(data, formula = y ~ .) recipes::recipe(formula, data)

test_that("effects refuse a variable that stands in several predictors", {
  data <- simulated()
  fits <- list(
    quick(y ~ a * f + b, data), quick(y ~ a + I(a^2) + b, data), quick(y ~ poly(a, 2) + b, data),
    quick(recipes::step_poly(recipe_of(data), a), data),
    quick(recipes::step_mutate(recipe_of(data), f = a * as.integer(f)), data)
  )
  for (fit in fits) {
    expect_failure_of(netbag_effects(fit, data), "option", "`a` stands in")
    expect_failure_of(netbag_effects(fit, data, "a", "ame"), "option", "A network needs no")
    expect_identical(netbag_effects(fit, data, "b", "ame")$variable, "b")
  }
  dummies <- quick(recipes::step_dummy(recipe_of(data), f), data)
  expect_failure_of(netbag_effects(dummies, data, "f_v"), "option", "`f_v`, `f_w`")
  expect_identical(netbag_effects(quick(y ~ a + log(b), data), data, method = "ame")$variable[2], "log(b)")
  data$b[1:9] <- NA
  imputed <- recipe_of(data) |>
    recipes::step_impute_linear(b, impute_with = "a") |>
    recipes::step_dummy(f)
  expect_identical(netbag_effects(quick(imputed, data), data, "a", "ame")$variable, "a")
})

test_that("importance shuffles together the predictors made from one variable", {
  data <- simulated()
  fit <- quick(y ~ a + I(a^2) + b, data)
  together <- netbag_importance(fit, data, list(a = c("a", "I(a^2)"), b = "b"))
  expect_identical(netbag_importance(fit, data), together)
  dummies <- quick(recipes::step_dummy(recipe_of(data), f), data)
  expect_setequal(netbag_importance(dummies, data)$variable, c("a", "b", "f"))
  expect_setequal(netbag_importance(quick(y ~ a * b + f, data), data)$variable, c("a & b", "f"))
})

test_that("augment() gives out-of-bag predictions only to the rows that they belong to", {
  data <- simulated()
  data$y[3] <- NA
  x <- as.matrix(data[1:2])
  suppressMessages(cases <- list(
    list(quick(y ~ ., data), data), list(quick(recipe_of(data), data), data),
    list(quick(cbind(y, b) ~ poly(a, 2), data), data), list(quick(x, data$y), x[, 2:1]),
    list(quick(unname(x), data$y, offset = data$b), unname(x)), list(quick(Species ~ ., iris), iris)
  ))
  for (case in cases) {
    fit <- case[[1]]
    rows <- case[[2]]
    expect_identical(augment(fit, data = rows)[1], augment(fit)[1])
    expect_failure_of(augment(fit, data = rows[c(2, 1, 3:nrow(rows)), ]), "data", "wrong rows")
  }
  expect_failure_of(augment(cases[[1]][[1]], data = transform(data, y = -y)), "data", "wrong rows")
})

test_that("a recipe cannot part rows from their predictions or weights", {
  data <- simulated()
  expect_failure_of(quick(recipes::step_arrange(recipe_of(data), a), data), "data", "their predictions")
  sorted <- recipes::step_arrange(recipe_of(data), a, skip = TRUE)
  expect_failure_of(quick(sorted, data, weights = b), "data", "their weights")
  expect_failure_of(augment(quick(sorted, data), data = data), "data", "reorders")
})

test_that("a step on the outcome needs `skip`, and residuals are then on its scale", {
  data <- simulated()
  logged <- function(skip) recipes::step_log(recipe_of(data, b ~ a), b, skip = skip)
  expect_failure_of(predict(quick(logged(FALSE), data), data), "data", "`skip = TRUE`")
  fit <- quick(recipes::step_filter(logged(TRUE), a > 0), data)
  expect_identical(augment(fit, data)$.resid, log(data$b) - predict(fit, data)$.pred)
  expect_no_match(conditionMessage(rlang::catch_cnd(predict(fit, data["y"]))), "skip")
})

test_that("the training data goes through a recipe again as it did in training", {
  data <- simulated()
  data$a[1:3] <- NA
  data$f <- as.character(data$f)
  data$w <- hardhat::importance_weights(rep(1:3, 40))
  recipe <- recipe_of(data) |>
    recipes::step_naomit(a) |>
    recipes::step_filter(b > 1.2) |>
    recipes::step_center(y, skip = TRUE)
  fit <- quick(recipe, data)
  expect_identical(nobs(fit), sum(!is.na(data$a) & data$b > 1.2))
  expect_same_fit(netbag_grow(fit, data, 2), quick(recipe, data, times = 5))
  expect_setequal(netbag_importance(fit, data)$variable, c("a", "b", "f"))
})

test_that("workflows and parsnip models are explained from the raw data", {
  data <- transform(simulated(), a = 10 * a + 50)
  model <- parsnip::mlp("regression", hidden_units = 8, epochs = 5) |>
    parsnip::set_engine("netbag", times = 3, seed = 1)
  in_workflow <- function(preprocessor) parsnip::fit(workflows::workflow(preprocessor, model), data)
  expect_explained_as <- function(object, fit) {
    # parsnip renames the outcome.
    expect_identical(netbag_effects(object, data)[-4], netbag_effects(fit, data)[-4])
    expect_identical(netbag_importance(object, data), netbag_importance(fit, data))
  }
  recipe <- recipes::step_normalize(recipe_of(data), a)
  expect_explained_as(in_workflow(recipe), quick(recipe, data))
  expect_explained_as(in_workflow(y ~ log(a) + b), quick(y ~ log(a) + b, data))
  expect_explained_as(parsnip::fit(model, y ~ ., data), quick(y ~ ., data))
  expect_explained_as(parsnip::fit_xy(model, data[1:3], data$y), quick(y ~ ., data))
  expect_failure_of(netbag_effects(in_workflow(y ~ a * b), data), "option", "`a` stands in")

  data$w <- hardhat::importance_weights(rep(1:3, 40))
  weighted <- workflows::add_case_weights(workflows::workflow(y ~ a + b, model), w)
  expect_explained_as(parsnip::fit(weighted, data), quick(y ~ a + b, data))
})
