data <- transform(simulated(), count = round(100 * b))

test_that("a labelled code for a missing value is missing", {
  spss <- function(values) haven::labelled_spss(replace(values, 1:10, -99), na_values = -99)
  blank <- function(values) replace(values, 1:10, NA)
  for (formula in c(y ~ a, y ~ a:b, y ~ log(a + 100))) {
    expect_same_fit(
      quick(formula, transform(data, a = spss(a))), quick(formula, transform(data, a = blank(a)))
    )
  }
  suppressMessages(
    expect_same_fit(quick(y ~ a, transform(data, y = spss(y))), quick(y ~ a, transform(data, y = blank(y))))
  )
  expect_failure_of(quick(y ~ a, data, weights = spss(b)), "data", "`weights` is missing in row 1")
})

test_that("integer64 is read as its numbers, wherever it stands", {
  wide <- transform(data, count = bit64::as.integer64(count))
  for (formula in c(y ~ count, y ~ count:a, y ~ poly(count, 2), y ~ ifelse(a > 0, count, 0), count ~ a)) {
    expect_same_fit(quick(formula, wide), quick(formula, data))
  }
  expect_same_fit(quick(y ~ a, wide, weights = count), quick(y ~ a, data, weights = count))
  losses <- lapply(list(wide, data), function(data) {
    trainer_step(netbag_trainer(1, hidden_units = 2, seed = 1), data["count"], data$count)
  })
  expect_identical(losses[[1]], losses[[2]])
  expect_failure_of(quick(y ~ a, data, seed = bit64::as.integer64(1)), "option", "integer64")
  expect_failure_of(sequence_pairs(list(wide$count), list(1)), "data", "integer64")

  path <- withr::local_tempfile()
  saveRDS(wide, path)
  unloaded <- callr::r(function(path) {
    netbag::netbag(y ~ count, readRDS(path), times = 3, epochs = 5, hidden_units = 8, seed = 1)
  }, list(path))
  expect_same_fit(unloaded, quick(y ~ count, data))
})

test_that("new data is brought to the units of training", {
  in_units <- function(unit) {
    transform(data, b = units::set_units(units::set_units(b, "km"), unit, mode = "standard"))
  }
  for (formula in c(y ~ b, y ~ a:b, y ~ log(as.numeric(b)))) {
    fit <- quick(formula, in_units("km"))
    expect_equal(predict(fit, in_units("m")), predict(fit, in_units("km")), tolerance = 1e-6)
  }
  expect_failure_of(predict(fit, data), "data", "`b` was in km")
  expect_failure_of(
    predict(fit, transform(data, b = units::set_units(b, "kg"))), "data", "cannot be converted"
  )
  expect_failure_of(predict(quick(y ~ b, data), in_units("m")), "data", "`b` had no units")

  waits <- function(factor, units) transform(data, b = as.difftime(factor * b, units = units))
  fit <- quick(y ~ as.numeric(b) + a:b, waits(1, "hours"))
  expect_equal(predict(fit, waits(60, "mins")), predict(fit, waits(1, "hours")), tolerance = 1e-6)
})

test_that("an unknown class is read by its methods, or refused by name", {
  odd <- data
  odd$a <- structure(2 * data$a, class = "doubled")
  expect_failure_of(quick(y ~ a, odd), "data", "`a` is of class doubled")
  expect_failure_of(quick(y ~ a:b, odd), "data", "class doubled")
  expect_failure_of(quick(y ~ b, data, offset = odd$a), "data", "class doubled")
  expect_failure_of(quick(structure(cbind(data$a), class = c("doubled", "array")), data$y), "data", "doubled")
  expect_failure_of(trainer_step(netbag_trainer(1), odd$a, data$y), "data", "class doubled")
  rlang::local_bindings(as.double.doubled = function(x, ...) unclass(x) / 2, .env = globalenv())
  expect_same_fit(quick(y ~ a, odd), quick(y ~ a, data))
})

test_that("a map's geometry is left out", {
  map <- data
  map$geometry <- structure(lapply(data$a, function(x) c(x, 0)), class = c("sfc_POINT", "sfc"))
  expect_same_fit(quick(y ~ ., map), quick(y ~ ., data))
  expect_same_fit(quick(map[names(map) != "y"], map$y), quick(data[names(data) != "y"], data$y))
})

test_that("a lazy vector that is too long is refused, and the trainer goes on", {
  said <- callr::r(timeout = 60, function() {
    trainer <- netbag::netbag_trainer(1)
    refusal <- try(netbag::trainer_step(trainer, matrix(1), y = 1:1e11), silent = TRUE)
    list(class(attr(refusal, "condition")), netbag::trainer_step(trainer, matrix(1:3), y = 1:3))
  })
  expect_contains(said[[1]], "netbag_error_data")
  expect_gt(said[[2]], 0)
})

test_that("a matrix that shares its numbers is not copied", {
  skip_on_os(c("mac", "windows"))
  shared <- matrix(runif(4e6), ncol = 4)
  named <- shared
  colnames(named) <- letters[1:4]
  fit <- quick(shared[1:50, ], 1:50, times = 1)
  megabytes <- function() gc()["Vcells", 2]
  before <- megabytes()
  predict(fit, named)
  expect_lt(megabytes() - before, 10)
})
