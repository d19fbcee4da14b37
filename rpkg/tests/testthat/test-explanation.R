friedman <- withr::with_seed(1, {
  data <- stats::setNames(data.frame(matrix(runif(800 * 10), ncol = 10)), paste0("x", 1:10))
  data$y <- with(data, 10 * sin(pi * x1 * x2) + 20 * (x3 - 0.5)^2 + 10 * x4 + 5 * x5 + rnorm(800))
  data
})
friedman_fit <- netbag(y ~ ., friedman, times = 8, hidden_units = c(32, 32), seed = 1)

test_that("on Friedman's first problem the real predictors rank above the noise", {
  importance <- netbag_importance(friedman_fit, friedman)
  expect_named(importance, c("variable", "estimate", "lower", "upper"))
  expect_setequal(importance$variable[1:5], paste0("x", 1:5))
  expect_gt(min(importance$lower[1:5]), max(importance$upper[6:10]))

  groups <- list(noise = paste0("x", 6:10), real = paste0("x", 1:5))
  grouped <- netbag_importance(friedman_fit, friedman, groups)
  expect_identical(grouped$variable, c("real", "noise"))
  expect_gt(grouped$estimate[1], importance$estimate[1])
  alone <- netbag_importance(friedman_fit, friedman, "x3")
  expect_identical(alone$estimate, importance$estimate[importance$variable == "x3"])
})

test_that("on Friedman's first problem the effects recover the known curves", {
  curves <- list(
    x1 = function(x) vapply(x, function(x1) mean(10 * sin(pi * x1 * friedman$x2)), 0),
    x3 = function(x) 20 * (x - 0.5)^2, x4 = function(x) 10 * x, x5 = function(x) 5 * x,
    x6 = function(x) 0 * x
  )
  for (method in c("pdp", "ale")) {
    effects <- netbag_effects(friedman_fit, friedman, names(curves), method)
    for (name in names(curves)) {
      own <- effects[effects$variable == name, ]
      expect_lt(sd(own$estimate - curves[[name]](own$value)), 0.4, label = paste(method, name))
    }
  }
  slopes <- netbag_effects(friedman_fit, friedman, c("x4", "x5", "x6"), "ame")
  # The fit shrinks slopes a little: least squares on the true terms gives 9.9 and 4.7 here.
  expect_lt(max(abs(slopes$estimate - c(10, 5, 0))), 1)
})

test_that("every interface gives the same explanation, with weights and an offset", {
  data <- simulated()
  data$w <- rep(0:3, 30)
  data$o <- data$b / 2
  data$y[5] <- NA
  x <- data[c("a", "b", "f")]
  recipe <- recipes::recipe(y ~ a + b + f, data)
  suppressMessages({
    by_formula <- quick(y ~ a + b + f + offset(o), data, weights = w)
    by_xy <- quick(x, data$y, weights = data$w, offset = data$o)
    by_recipe <- quick(recipe, data, weights = w, offset = o)
  })
  importance <- netbag_importance(by_formula, data)
  expect_identical(netbag_importance(by_recipe, data), importance)
  expect_identical(netbag_importance(by_xy, x, weights = data$w, offset = data$o), importance)
  expect_identical(netbag_importance(by_formula, data[names(data) != "y"]), importance)
  effects <- netbag_effects(by_formula, data)
  expect_identical(netbag_effects(by_recipe, data), effects)
  expect_identical(netbag_effects(by_xy, x, weights = data$w, offset = data$o), effects)

  at_level <- stats::weighted.mean(predict(by_formula, transform(data, f = "v"))$.pred, data$w)
  expect_equal(effects$estimate[effects$category %in% "v"], at_level, tolerance = 1e-6)
  expect_failure_of(netbag_importance(by_xy, x, offset = data$o), "data", "`weights`")
})

test_that("a wrong request is refused by name", {
  fit <- quick(mpg ~ wt + hp, mtcars)
  expect_failure_of(netbag_importance(fit, mtcars[32:1, ]), "data", "not the data")
  expect_failure_of(netbag_importance(fit), "data", "`data` must be given")
  expect_failure_of(netbag_importance(fit, mtcars, list(g = "cyl")), "option", "`cyl`")
  expect_failure_of(netbag_effects(fit, mtcars, "cyl"), "option", "`cyl`")
  expect_failure_of(netbag_effects(fit, mtcars, method = "ice"), "option", "ice")
  expect_failure_of(netbag_effects(fit, mtcars[1, ], method = "ale"), "data", "varies")
})

test_that("the plots draw the estimates, with numbers and levels each on their own axis", {
  data <- simulated()
  fit <- quick(y ~ ., data)
  importance <- netbag_importance(fit, data)
  expect_identical(ggplot2::layer_data(plot(importance), 2)$x, importance$estimate)
  slopes <- netbag_effects(fit, data, method = "ame")
  expect_identical(ggplot2::layer_data(ggplot2::autoplot(slopes), 2)$xmax, slopes$upper)

  effects <- netbag_effects(fit, data)
  drawn <- plot(effects)
  expect_identical(ggplot2::layer_data(drawn, 2)$y, effects$estimate[is.na(effects$category)])
  expect_identical(ggplot2::get_guide_data(drawn, "x", panel = 3)$.label, c("u", "v", "w"))
  numbers <- ggplot2::get_guide_data(drawn, "x", panel = 2)
  expect_equal(as.double(numbers$.label), numbers$.value)

  classes <- netbag_effects(quick(f ~ ., data), data, c("a", "y"), "ale")
  expect_identical(nlevels(ggplot2::layer_data(plot(classes))$PANEL), 6L)
})

test_that("the effects of dates and times are drawn against dates and times", {
  data <- transform(simulated(), day = as.Date("2020-01-01") + 1:120, time = .POSIXct(1.6e9 + 3600 * 1:120))
  effects <- netbag_effects(quick(y ~ day + time + a + f, data), data)
  drawn <- plot(effects)
  axis <- function(panel) ggplot2::get_guide_data(drawn, "x", panel = panel)
  line <- ggplot2::layer_data(drawn, 2)
  days <- stats::approx(line$x[line$PANEL == 1], effects$value[effects$variable == "day"], axis(1)$.value)$y
  expect_gt(sum(!is.na(days)), 1)
  expect_identical(axis(1)$.label[!is.na(days)], format(.Date(round(days[!is.na(days)]))))
  expect_match(axis(2)$.label, "^2020-09-")
  expect_equal(as.double(axis(3)$.label), axis(3)$.value)
  expect_identical(axis(4)$.label, levels(data$f))
})

test_that("a plot of terms counts the rows that have no band", {
  data <- simulated()
  network <- net_hemispheres(list(a = "a", b = "b"), hidden_units = 4)
  fit <- quick(y ~ a + b, data, hidden_units = NULL, network = network)
  terms <- netbag_terms(fit)
  expect_match(plot(terms)$labels$caption, paste("a band in", sum(is.na(terms$lower)) / 2, "rows"))
  expect_identical(plot(netbag_terms(fit, data))$labels$caption, "Bands across members")
})

test_that("effects take case weights, and warn of unseen levels", {
  data <- simulated()
  data$w <- rep_len(0:2, nrow(data))
  fit <- quick(y ~ a + f, data, weights = w)
  repeated <- netbag_effects(fit, data[rep(seq_len(nrow(data)), data$w), c("a", "f")])
  expect_equal(netbag_effects(fit, data), repeated)
  expect_equal(netbag_effects(fit, data[c("a", "f")], weights = data$w), repeated)
  expect_error(netbag_effects(fit, data, weights = 1:2), "`weights` has 2 rows", class = "netbag_error_data")
  data$f <- replace(as.character(data$f), 2, "new")
  expect_warning(netbag_effects(fit, data, "a"), "\"new\"", class = "netbag_warning_new_level")
})

test_that("a mean slope is right on a small line, and where many rows lie at the ends", {
  slope <- function(data, ...) {
    netbag_effects(netbag(y ~ x, data, times = 10, seed = 1, ...), data, method = "ame")$estimate
  }
  expect_equal(slope(data.frame(x = 1:30, y = 2 * (1:30)), hidden_units = integer()), 2, tolerance = 0.02)
  ratings <- data.frame(x = rep(1:5, 100))
  ratings$y <- 2 * ratings$x + withr::with_seed(1, stats::rnorm(500))
  expect_equal(slope(ratings), 2, tolerance = 0.1)
})
