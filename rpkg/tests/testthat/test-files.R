test_that("a saved model loads with its formula or its recipe", {
  data <- simulated()
  path <- withr::local_tempfile()
  recipe <- recipes::step_log(recipes::recipe(y ~ ., data), b)
  for (fit in list(quick(y ~ poly(a, 2) + f + offset(b), data), quick(recipe, data))) {
    netbag_save(fit, path)
    loaded <- netbag_load(path)
    expect_identical(predict(loaded, data, "pred_int"), predict(fit, data, "pred_int"))
    expect_identical(fitted(loaded), fitted(fit))
  }
})

test_that("a file with nothing of R's in it, as C writes, loads and predicts", {
  data <- simulated()
  path <- withr::local_tempfile()
  fit <- quick(y ~ ., data, offset = data$a)
  writeBin(fit$model, path)
  as_text <- rev(transform(data, f = as.character(f)))
  expect_identical(predict(netbag_load(path), as_text, offset = a), predict(fit, data, offset = a))
})

test_that("a damaged, truncated or missing file is an error that names it", {
  path <- withr::local_tempfile()
  expect_failure_of(netbag_load(path), "io", path)
  expect_failure_of(netbag_load(tempdir()), "io", "not a regular file")
  for (wrong in list(NULL, NA_character_, 1, c("a", "b"))) {
    expect_failure_of(netbag_load(wrong), "argument", "`path`")
  }
  netbag_save(quick(mpg ~ ., mtcars), path)
  bytes <- readBin(path, "raw", file.size(path))
  for (at in round(seq(1, length(bytes), length.out = 15))) {
    writeBin(replace(bytes, at, !bytes[at]), path)
    expect_failure_of(netbag_load(path), "format", path)
    writeBin(bytes[seq_len(at - 1)], path)
    expect_failure_of(netbag_load(path), "format", path)
  }
})

test_that("a failed save leaves the old file whole", {
  path <- withr::local_tempfile()
  fit <- netbag_save(quick(mpg ~ ., mtcars), path)
  damaged <- fit
  damaged$model[length(fit$model) - 20] <- !fit$model[length(fit$model) - 20]
  expect_failure_of(netbag_save(damaged, path), "format", "checksum")
  expect_failure_of(netbag_save(fit, file.path(path, "inside")), "io", "could not write")
  expect_identical(predict(netbag_load(path), mtcars), predict(fit, mtcars))
})

test_that("a flipped bit in a fit's bytes is found on first use", {
  fit <- quick(mpg ~ ., mtcars)
  expected <- predict(fit, mtcars)
  stored <- serialize(fit, NULL)
  start <- grepRaw(fit$model[1:64], stored, fixed = TRUE)
  for (at in start + round(seq(0, length(fit$model) - 1, length.out = 40))) {
    damaged <- replace(stored, at, xor(stored[at], as.raw(4)))
    expect_error(predict(unserialize(damaged), mtcars), class = "netbag_error_format")
  }
  changed <- fit
  changed$model[length(fit$model) - 20] <- xor(fit$model[length(fit$model) - 20], as.raw(1))
  expect_failure_of(fitted(changed), "format", "checksum")

  whole <- unserialize(stored)
  expect_same_fit(unserialize(stored), fit)
  expect_false(.External(c_is_verified, whole$model))
  expect_identical(predict(whole, mtcars), expected)
  expect_true(.External(c_is_verified, whole$model))
})
