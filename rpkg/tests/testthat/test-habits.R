# What users bring along from other packages.

test_that("another package's name for an option gets ours", {
  ours <- c(
    lr = "learn_rate", weight_decay = "penalty", patience = "stop_iter", num.trees = "times",
    epoch = "epochs",
    hiden_units = "hidden_units"
  )
  for (name in names(ours)) {
    call <- rlang::call2(netbag, mpg ~ ., mtcars, !!!rlang::set_names(list(1), name))
    expect_failure_of(eval(call), "option", paste0("`", name, "`: use `", ours[[name]], "`"))
  }
  expect_failure_of(netbag(mpg ~ ., mtcars, n_jobs = 1), "option", "use `threads` in `control`")
})

test_that("`newdata` and the type \"response\" work", {
  fit <- quick(mpg ~ ., mtcars)
  expect_identical(predict(fit, newdata = mtcars, type = "response"), predict(fit, mtcars))
  fit <- quick(Species ~ ., iris)
  expect_identical(predict(fit, iris, "response"), predict(fit, iris, "prob"))
})

test_that("update() and formula() work", {
  cars <- mtcars[c("mpg", "wt", "hp", "qsec")]
  power <- 2
  fit <- netbag(
    log(mpg) ~ . + I((wt - mean(wt))^power) + offset(hp / 1000), cars, times = 2, epochs = 2, seed = 1
  )
  expect_identical(
    deparse1(formula(fit)), "log(mpg) ~ wt + hp + qsec + I((wt - mean(wt))^power) + offset(hp/1000)"
  )
  expect_same_fit(update(fit, times = 3), netbag_grow(fit, cars, 1))
  expect_identical(predictor_names(update(fit, . ~ . - hp - qsec)), c("wt", "I((wt - mean(wt))^power)"))
  expect_identical(predictor_names(update(update(fit, . ~ hp), epochs = 1)), "hp")
  expect_failure_of(formula(netbag(cars[-1], cars$mpg, times = 1, epochs = 1)), "argument", "formula")
})

test_that("the call that a fit keeps holds no data", {
  data <- noise(5000, 10)
  fit <- do.call(netbag, list(y ~ ., data, times = 1, epochs = 1, hidden_units = 2))
  expect_lt(length(serialize(fit$blueprint, NULL)), 1e4)
  expect_failure_of(update(fit, times = 2), "argument", "give `data` again")
  expect_identical(update(fit, data = data, times = 2)$about$members, 2)
})

test_that("a model without hidden layers is linear", {
  line <- data.frame(x = 1:100, y = 1:100)
  far <- data.frame(x = 1000)
  fit <- netbag(y ~ x, line, hidden_units = integer(), times = 5, seed = 1)
  expect_equal(predict(fit, far)$.pred, 1000, tolerance = 0.01)
  fit <- netbag(y ~ x, line, network = net_dense(4), times = 5, seed = 1)
  expect_equal(predict(fit, far)$.pred, 1000, tolerance = 0.01)
  expect_output(
    print(quick(y ~ x, line, hidden_units = integer(), inputs = "auto")), "linear in clipped inputs"
  )
})

test_that("an outlier does not move a robust family", {
  data <- withr::with_seed(1, transform(noise(500, 3), y = x1 + rnorm(500, sd = 0.3)))
  data$y[1] <- 1e6
  for (family in c("huber", "laplace", "quantile")) {
    fit <- netbag(y ~ ., data, family = family, times = 5, seed = 1)
    expect_lt(median(abs(predict(fit, data)$.pred - data$x1)), 0.15)
  }
})
