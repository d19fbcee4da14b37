test_that("members kept in a folder predict the same, and a lost one is named", {
  data <- simulated()
  folder <- withr::local_tempdir()
  fit <- quick(y ~ ., data, hidden_units = c(200, 200), control = netbag_control(keep = folder))
  in_memory <- quick(y ~ ., data, hidden_units = c(200, 200))
  expect_identical(predict(fit, data), predict(in_memory, data))
  expect_lt(length(fit$model), length(in_memory$model) / 10)
  lost <- list.files(folder, full.names = TRUE)[2]
  unlink(lost)
  expect_failure_of(predict(fit, data), "io", basename(lost))
})

test_that("a fit can keep only its predictions, for rows given at fit time", {
  data <- simulated()
  ahead <- simulated(7, seed = 2)
  formula <- y ~ poly(a, 2) + f + offset(b)
  fit <- quick(formula, data, new_data = ahead, control = netbag_control(keep = "predictions"))
  whole <- quick(formula, data)
  expect_equal(predict(fit, type = "pred_int"), predict(whole, ahead, "pred_int"))
  expect_identical(fitted(fit), fitted(whole))
  expect_failure_of(predict(fit, ahead), "argument", "no weights")
  expect_failure_of(quick(formula, data, new_data = ahead), "option", "`keep`")
})

test_that("a memory limit splits batches as planned, and changes no result", {
  arguments <- list(
    y ~ ., simulated(4000),
    times = 1, epochs = 2, hidden_units = c(128, 128), batch_size = Inf, seed = 1
  )
  within <- function(verb, ...) do.call(verb, c(arguments, list(control = netbag_control(...))))
  free <- within(netbag_plan)
  limit <- free$peak_bytes - 1e5
  plan <- within(netbag_plan, memory_limit = limit)
  expect_lte(plan$peak_bytes, limit)
  expect_lt(plan$piece_rows, free$piece_rows)
  expect_equal(sum(plan$items$bytes), plan$peak_bytes)
  expect_output(print(plan), "in micro-batches of.*forward +dense_1")

  fit <- within(netbag, memory_limit = limit)
  expect_identical(fitted(fit), fitted(within(netbag)))
  expect_output(print(summary(fit)), paste("micro-batches of", plan$piece_rows))
  expect_failure_of(within(netbag, memory_limit = 1e4), "memory", "`memory_limit`")
  expect_failure_of(within(netbag_plan, memory_limit = 1e4), "memory", "`memory_limit`")
})

test_that("a checkpoint resumes with its own seed, and refuses other data", {
  control <- netbag_control(checkpoint = withr::local_tempdir())
  first <- quick(y ~ ., simulated(), seed = NULL, control = control)
  expect_same_fit(quick(y ~ ., simulated(), seed = NULL, control = control), first)
  expect_error(quick(y ~ ., simulated(seed = 2), seed = NULL, control = control), "other data",
    class = "netbag_error"
  )
})

test_that("the progress bar shows members and the time left", {
  # cli would otherwise draw only when its own clock says so.
  withr::local_options(cli.progress_show_after = 0)
  update <- cli::cli_progress_update
  local_mocked_bindings(cli_progress_update = function(...) update(..., force = TRUE), .package = "cli")
  local_mocked_bindings(poll_seconds = 0.001)
  fit_with <- function(progress) {
    quick(y ~ ., simulated(2000),
      times = 20, epochs = 20, hidden_units = 64, stop_iter = Inf,
      control = netbag_control(threads = 1, progress = progress)
    )
  }
  expect_match(capture_messages(fit_with(TRUE)), "/20 members .* left", all = FALSE)
  expect_silent(fit_with(FALSE))
})

test_that("the engines agree, and netbag_info() shows the libtorch that was loaded", {
  skip_without_torch()
  data <- simulated()
  on_torch <- netbag_control(engine = "torch")
  fit <- quick(y ~ ., data, dropout = 0.1, control = on_torch)
  expect_identical(summary(fit)$engine, "torch")
  expect_equal(predict(fit, data), predict(quick(y ~ ., data, dropout = 0.1), data), tolerance = 1e-4)
  expect_equal(predict(fit, data, control = on_torch), predict(fit, data), tolerance = 1e-5)
  expect_output(print(netbag_info()), "loaded from.*libtorch")
})

test_that("stacked members and bfloat16 agree with a plain fit, each to its rounding", {
  skip_without_torch()
  data <- simulated()
  arguments <- list(y ~ ., data, times = 4, epochs = 3, hidden_units = c(32, 32), seed = 1)
  under <- function(verb, ...) do.call(verb, c(arguments, list(control = netbag_control(...))))
  plain <- predict(under(netbag), data)
  expect_output(print(under(netbag_plan, stack = Inf, threads = 1)), "torch.*Stacks: +4 members")
  expect_equal(predict(under(netbag, stack = Inf), data), plain, tolerance = 1e-4)
  rounded <- predict(under(netbag, precision = "bfloat16"), data)
  expect_equal(rounded, plain, tolerance = 0.03)
  expect_false(isTRUE(all.equal(rounded, plain, tolerance = 1e-5)))
  expect_failure_of(netbag_control(precision = "float16"), "option", "bfloat16")
  expect_failure_of(under(netbag, device = "cuda:99"), "engine", "CUDA devices")
})

test_that("a dense fit loads neither libtorch nor the packages that it does not need", {
  loaded <- callr::r(function() {
    netbag::netbag(mpg ~ ., mtcars, times = 2, epochs = 2)
    list(torch = netbag::netbag_info()$torch$loaded, packages = loadedNamespaces())
  })
  expect_false(loaded$torch)
  expect_false(any(c("ggplot2", "hardhat", "tibble") %in% loaded$packages))
})
