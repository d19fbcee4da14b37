# The exact words that users read. After changing one, look at testthat::snapshot_review().

data <- transform(simulated(40), y = round(y, 1))
fit <- quick(y ~ ., data)

# Each condition's class and message, without the call.
said <- function(code) {
  show <- function(condition) {
    writeLines(c(paste0("<", class(condition)[1], ">"), conditionMessage(condition)))
    rlang::cnd_muffle(condition)
  }
  tryCatch(withCallingHandlers(code, warning = show, message = show), error = show)
  invisible()
}

test_that("wrong options", {
  expect_snapshot(cran = TRUE, {
    said(quick(y ~ ., data, lr = 0.1))
    said(quick(y ~ ., data, n_jobs = 2))
    said(quick(y ~ ., data, activation = "rellu"))
    said(quick(y ~ ., data, optimizer = "newton"))
    said(quick(y ~ ., data, optimizer = 1))
    said(quick(y ~ ., data, epochs = "many"))
    said(quick(y ~ ., data, epochs = 1:2))
    said(quick(y ~ ., data, hidden_units = -1))
    said(quick(y ~ ., data, dropout = NA))
    said(quick(y ~ ., data, dropout = 1))
    said(quick(y ~ ., data, batch_size = 0))
    said(quick(y ~ ., data, huber_delta = 1))
    said(quick(y ~ ., data, network = net_dense(3)))
    said(net_mlp(hidden_units = "wide"))
    said(netbag_control(keep = 1))
  })
})

test_that("wrong data", {
  expect_snapshot(cran = TRUE, {
    said(quick(y ~ absent, data))
    said(quick(y ~ ., transform(data, a = 1 / (a > 0))))
    said(quick(y ~ ., data, weights = -b))
    said(quick(y ~ ., data, family = "poisson"))
    said(quick(y ~ ., data, family = "binomial"))
    said(quick(y ~ ., data[0, ]))
    said(quick(y ~ ., transform(data, y = replace(y, 1:2, NA))))
  })
})

test_that("wrong questions to a fit", {
  expect_snapshot(cran = TRUE, {
    said(predict(fit, data["a"]))
    said(predict(fit, transform(data, f = "new")))
    said(predict(fit, data, type = "prob"))
    said(predict(fit, data, type = "pred_int", level = 95))
    said(predict(fit, data, level = 0.9))
    said(netbag_grow(fit, data[-1, ], 1))
    said(c(fit, fit))
    said(c(fit, quick(y ~ ., data, epochs = 6, seed = 2)))
  })
})

test_that("work that cannot be done", {
  expect_snapshot(cran = TRUE, {
    said(quick(y ~ ., data, optimizer = "sgd", learn_rate = 1e30))
    said(netbag_trainer(2, control = netbag_control(stack = 2)))
    said(trainer_apply(netbag_trainer(2)))
  })
})
