#' Out-of-bag permutation importance
#'
#' For each member, the rise in its loss on its own out-of-bag rows when a predictor is shuffled
#' among them. A factor counts as one predictor. The loss is the family's, on the standardised
#' outcome, and is weighted by the case weights.
#'
#' The band shows how the rise varies across members. Correlated predictors stand in for each other,
#' so shuffle them together, as a group.
#'
#' Predictors that are made from one variable alone, such as `x` and `I(x^2)` or a factor's dummies,
#' are shuffled together under its name. With a term such as `x:z` beside them, `x` and `z` cannot
#' be shuffled apart, and get one row, `x & z`. A network needs no such terms.
#'
#' @param fit A fit from [netbag()], or a fitted workflow or parsnip model with its
#'   [engine][netbag_parsnip].
#' @param data The data that `fit` was fitted on, or its `x`. Other data is refused.
#' @param groups A named list of predictors to shuffle together, or a vector of predictors to
#'   shuffle one at a time. The default is each predictor, joined as above. They are named as they
#'   are after a formula or a recipe has been applied.
#' @param level The coverage of the bands.
#' @param ... Must be empty.
#' @param y The outcome, if it is not in `data`. The default is the one that the fit holds.
#' @param weights,offset As given to [netbag()]. They are needed only if they were vectors, and not
#'   columns of the data.
#' @param control How to run: see [netbag_control()].
#' @param x,object The result of `netbag_importance()`.
#' @return A tibble of `variable`, `estimate`, `lower` and `upper`, with the most important first.
#'   `plot()` and `autoplot()` return a ggplot.
#' @seealso [netbag_effects()]
#' @examples
#' fit <- netbag(mpg ~ ., data = mtcars, times = 20)
#' netbag_importance(fit, mtcars)
#' netbag_importance(fit, mtcars, list(engine = c("cyl", "disp", "hp"), weight = "wt"))
#' @examplesIf requireNamespace("ggplot2", quietly = TRUE)
#' plot(netbag_importance(fit, mtcars, level = 0.8))
#' @export
netbag_importance <- function(fit, data, groups = NULL, level = NULL, ..., y = NULL,
                              weights = NULL, offset = NULL, control = NULL) {
  check_no_dots(...)
  check_data_given(data)
  fit <- engine_fit(fit, data)
  training <- training_again(fit, data, y, rlang::enquo(weights), rlang::enquo(offset))
  groups <- groups %||% groups_by_variable(predictors_by_variable(fit$blueprint, data), fit)
  if (is.character(groups)) groups <- as.list(rlang::set_names(groups))
  if (!is.null(groups)) {
    check_groups(groups, "groups")
    groups <- lapply(names(groups), function(name) list(name = name, columns = groups[[name]]))
  }
  control <- settle_control(control)
  arguments <- list(
    model = model_of(fit),
    data = training,
    query = list(groups = groups, level = level, control = control)
  )
  ranked <- runtime("importance", arguments, await_with(control))$value
  columns <- ranked[c("variable", "estimate", "lower", "upper")]
  new_bands(columns, "netbag_importance", "Rise in out-of-bag loss when shuffled", level)
}

#' @rdname netbag_importance
#' @export
plot.netbag_importance <- function(x, ...) {
  interval_plot(x, x$variable, ...)
}

#' @rdname netbag_importance
#' @exportS3Method ggplot2::autoplot
autoplot.netbag_importance <- function(object, ...) {
  plot(object, ...)
}
