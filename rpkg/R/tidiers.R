#' A fit as tidy tables, and as a ggplot
#'
#' * `tidy()` has a row for each member, with its epochs and losses. With `type = "error"` it has
#'   the out-of-bag metrics of the first 1, 2, ... members, and with `"layers"`, the network.
#' * `glance()` has one row, with the fit's size and its out-of-bag metrics.
#' * `augment()` adds predictions to data: `.pred`, or `.pred_class` and each class's probability.
#'   It adds `.resid` too for one numeric outcome, where that is known, on the scale that was fitted.
#' * `autoplot()` draws the out-of-bag error against the number of members, which shows whether more
#'   would help. A small ensemble leaves fewer rows out of bag, so its error is on those alone.
#'
#' @section Metrics:
#' Each is over the rows that were out of bag at least once, and is weighted by the case weights.
#' With several outcomes, it is the mean of theirs. Under [resample_split()], validation and test
#' rows are pooled.
#'
#' * `rmse` and `mae` are the root mean squared and the mean absolute residual.
#' * `r_squared` is 1 less the mean squared residual over the outcome's variance. It can be negative.
#' * `accuracy` is the share of rows whose most probable class is right.
#' * `brier` is the mean of half the sum, over classes, of the probability's squared error.
#' * `log_loss` is the mean negative logarithm of the observed class's probability.
#'
#' @param x,object A fit from [netbag()].
#' @param type For `tidy()`, `"members"`, `"error"` or `"layers"`. For `autoplot()`, `"error"` or a
#'   type of [plot.netbag()].
#' @param new_data Rows to predict with all members.
#' @param data In place of `new_data`, the training data, which then gets out-of-bag predictions.
#'   Its rows must be those of the fit, in their order. With neither, the predictions come alone.
#' @param level If given, `augment()` adds a prediction interval of this coverage.
#' @param ... For `augment()`, `offset` and `control` as in [predict()][predict.netbag]. Otherwise
#'   it must be empty.
#' @return A tibble, or for `autoplot()` a ggplot.
#' @examples
#' fit <- netbag(mpg ~ wt + hp, data = mtcars, times = 20)
#' tidy(fit)
#' glance(fit)
#' augment(fit, mtcars[1:3, ], level = 0.8)
#' @examplesIf requireNamespace("ggplot2", quietly = TRUE)
#' ggplot2::autoplot(fit)
#' @export
tidy.netbag <- function(x, type = "members", ...) {
  check_no_dots(...)
  if (!rlang::is_string(type, c("members", "error", "layers"))) {
    fail("option", "`type` must be \"members\", \"error\" or \"layers\"")
  }
  if (type != "error") {
    return(summary(x)[[type]])
  }
  curve <- runtime("error_curve", list(model = model_of(x)))$value
  new_table(c(curve["members"], metric_columns(curve$metrics, x)))
}

# The metrics that the fit's kind of outcome has.
metric_columns <- function(metrics, fit) {
  names <- if (is.null(fit$about$classes)) {
    c("rmse", "mae", "r_squared")
  } else {
    c("accuracy", "brier", "log_loss")
  }
  values <- lapply(rlang::set_names(names), function(name) metrics[[name]] %||% NA_real_)
  c(list(oob_rows = metrics$rows), values)
}

#' @rdname tidy.netbag
#' @export
glance.netbag <- function(x, ...) {
  check_no_dots(...)
  summary <- summary(x)
  size <- list(
    family = summary$family, members = x$about$members, diverged = summary$diverged,
    parameters = summary$parameters, nobs = summary$rows_used
  )
  new_table(c(size, metric_columns(summary$out_of_bag, x)))
}

#' @rdname tidy.netbag
#' @export
augment.netbag <- function(x, new_data = NULL, data = NULL, level = NULL, ...) {
  if (!is.null(new_data) && !is.null(data)) fail("argument", "give `new_data` or `data`, not both")
  if (is.null(new_data)) check_no_dots(...)
  predictions <- function(type, level = NULL) {
    if (is.null(new_data)) {
      spruce(ask(x, list(type = type, level = level)), x)
    } else {
      predict.netbag(x, new_data, type, level, ...)
    }
  }
  is_numeric <- is.null(x$about$classes)
  added <- do.call(c, lapply(if (is_numeric) "numeric" else c("class", "prob"), predictions))
  if (!is.null(level)) added <- c(added, predictions("pred_int", level))
  rows <- length(added[[1]])
  given <- as_frame(new_data %||% data %||% new_table(list(), rows), "data")
  if (nrow(given) != rows) {
    fail("data", "`data` has ", counted(nrow(given), "row"), ", but the fit was given ", rows)
  }
  if (!is.null(data)) check_training_rows(x, data)
  if (is_numeric && length(x$about$outcomes) == 1) {
    outcome <- if (is.null(new_data)) observed(x) else outcome_in(x$blueprint, given)
    if (!is.null(outcome)) added$.resid <- as.double(outcome) - added$.pred
  }
  new_table(c(added, .subset(given, !names(given) %in% names(added))), rows)
}

# The one outcome of new data, or NULL if the data lacks what it is made from.
outcome_in <- function(blueprint, data) {
  if (!has_outcome(blueprint, data)) {
    return(NULL)
  }
  if (!is.null(blueprint$recipe)) {
    return(recipe_outcome(blueprint, data))
  }
  evaluate(blueprint$outcomes[[1]], data, blueprint$outcome_scope$env)
}

#' @rdname tidy.netbag
#' @exportS3Method ggplot2::autoplot
autoplot.netbag <- function(object, type = "error", ...) {
  if (!rlang::is_string(type, c("error", "learning", "oob"))) {
    fail("option", "`type` must be \"error\", \"learning\" or \"oob\"")
  }
  if (type != "error") {
    return(plot(object, type = type, ...))
  }
  curve <- tidy(object, "error", ...)
  if (all(curve$oob_rows == 0)) fail("option", "this fit's `resample` left no rows out of bag")
  metric <- if (is.null(object$about$classes)) c(RMSE = "rmse") else c(`Brier score` = "brier")
  geom <- if (nrow(curve) > 1) ggplot2::geom_line else ggplot2::geom_point
  ggplot2::ggplot(curve, ggplot2::aes(.data$members, .data[[metric]])) +
    geom(colour = band_colour, na.rm = TRUE) +
    ggplot2::labs(x = "Members", y = paste("Out-of-bag", names(metric))) +
    ggplot2::theme_minimal()
}

#' @importFrom generics tidy
#' @export
generics::tidy

#' @importFrom generics glance
#' @export
generics::glance

#' @importFrom generics augment
#' @export
generics::augment
