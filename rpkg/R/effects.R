#' How predictions respond to each predictor
#'
#' Each effect is worked out for each member, on the scale of the response, and has a band across
#' members. It averages over the rows of `data`, each with its case weight and its own offset.
#'
#' * `"pdp"`, partial dependence, is the mean prediction with the predictor set to each value.
#' * `"ale"`, accumulated local effects, adds up the changes over short steps among the rows that
#'   lie there, and is centred. Unlike partial dependence, it does not leave the data when
#'   predictors are correlated.
#' * `"ame"`, the average marginal effect, is the mean slope. For a factor it is each level's
#'   difference from the first, and for a predictor with two values, the slope between them.
#'
#' A predictor is moved with all others held fixed. So a variable that stands in several, as in
#' `x * z`, `poly(x, 2)` or a recipe's dummies, is refused. A network needs no such terms. The effect
#' of a transformed predictor, such as `log(x)` or a normalised `x`, is in the transformed units.
#'
#' @inheritParams netbag_importance
#' @param data The rows to average over, usually the training data.
#' @param variables The predictors, named as they are after a formula or a recipe has been applied.
#'   The default is all that vary.
#' @param method `"pdp"` (the default), `"ale"` or `"ame"`.
#' @param grid_size The most values of a numeric predictor, which are its quantiles.
#' @param sample_rows The most rows to average over. A fixed sample is drawn from longer data.
#' @param weights The rows' case weights. The default is the fit's own for the training data. For other
#'   rows it computes them as the fit did, or if `data` lacks their columns, counts each row once.
#' @param offset The rows' offset, if the fit's `offset` was a vector.
#' @param x,object The result of `netbag_effects()`.
#' @return A tibble of `variable`, `value` (for a numeric predictor), `category` (for a factor),
#'   `output` (the outcome or the class), `estimate`, `lower` and `upper`. A date's `value` is in days
#'   since 1970, and a time's in seconds. `plot()` and `autoplot()` return a ggplot.
#' @seealso [netbag_importance()]
#' @examples
#' fit <- netbag(Sepal.Length ~ ., data = iris, times = 20)
#' netbag_effects(fit, iris, method = "ame")
#' @examplesIf requireNamespace("ggplot2", quietly = TRUE)
#' plot(netbag_effects(fit, iris, c("Petal.Length", "Species"), method = "ale"))
#' @export
netbag_effects <- function(fit, data, variables = NULL, method = NULL, level = NULL, ...,
                           grid_size = NULL, sample_rows = NULL, weights = NULL, offset = NULL,
                           control = NULL) {
  check_no_dots(...)
  check_data_given(data)
  fit <- engine_fit(fit, data)
  control <- settle_control(control)
  query <- list(
    variables = variables, method = method, level = level, grid_size = grid_size,
    sample_rows = sample_rows, prepared = TRUE, control = control
  )
  rows <- forge_rows(fit$blueprint, data, rlang::enquo(offset))
  check_separable(predictors_by_variable(fit$blueprint, data), variables)
  remembered <- fit$blueprint$weights
  is_known <- is.list(remembered) && all(remembered$columns %in% names(data))
  weights <- forge_argument(if (is_known) remembered, data, rlang::enquo(weights), "weights")
  if (is.null(weights) && isTRUE(remembered) && is_training_data(fit, data)) {
    weights <- runtime("case_weights", list(model = model_of(fit)))$payload
  }
  arguments <- list(model = model_of(fit), rows = rows, weights = weights, query = query)
  reply <- runtime("effects", arguments, await_with(control))$value
  for (warning in reply$warnings) caution("new_level", warning)
  effects <- reply$effects
  if (length(effects) == 0) fail("data", "none of the predictors asked for varies in `data`")
  effects$category <- as.character(effects$category)
  columns <- effects[c("variable", "value", "category", "output", "estimate", "lower", "upper")]
  effects <- new_bands(columns, "netbag_effects", effect_labels[[method %||% "pdp"]], level)
  kinds <- fit$blueprint$kinds
  if (any(kinds %in% c("date", "date-time"))) attr(effects, "times") <- kinds[startsWith(kinds, "date")]
  effects
}

effect_labels <- c(
  pdp = "Partial dependence", ale = "Accumulated local effect", ame = "Average marginal effect"
)

#' @rdname netbag_effects
#' @export
plot.netbag_effects <- function(x, ...) {
  several <- length(unique(x$output)) > 1
  if (attr(x, "quantity") == effect_labels[["ame"]]) {
    labels <- ifelse(is.na(x$category), x$variable, paste0(x$variable, ": ", x$category))
    panels <- if (several) ggplot2::facet_wrap(~ in_order(.data$output))
    return(interval_plot(x, labels, ...) + panels)
  }
  points <- data.frame(x)
  points$variable <- in_order(points$variable)
  points$output <- in_order(points$output)
  is_level <- !is.na(points$category)
  axis <- shared_axis(points, attr(x, "times"))
  points$value <- axis$positions
  band_plot(x, points, ggplot2::aes(.data$value, .data$estimate), ...) +
    ribbon_and_line(points[!is_level, ]) +
    ggplot2::geom_pointrange(
      ggplot2::aes(ymin = .data$lower, ymax = .data$upper), points[is_level, ],
      colour = band_colour, size = 0.3, na.rm = TRUE
    ) +
    axis$scale +
    ggplot2::labs(x = NULL, y = attr(x, "quantity")) +
    if (several) {
      ggplot2::facet_grid(output ~ variable, scales = "free")
    } else {
      ggplot2::facet_wrap("variable", scales = "free_x")
    }
}

#' @rdname netbag_effects
#' @exportS3Method ggplot2::autoplot
autoplot.netbag_effects <- function(object, ...) {
  plot(object, ...)
}

# A ggplot has one kind of x axis for all its panels. So factors' levels stand on a numeric axis above
# all the numbers, and each of `times` on a stretch below them, where they get their own labels.
shared_axis <- function(points, times) {
  positions <- points$value
  step <- 4 * max(1, abs(positions), na.rm = TRUE)
  is_level <- !is.na(points$category)
  levels <- paste(as.integer(points$variable), points$category)[is_level]
  labels <- sub("^[0-9]+ ", "", unique(levels))
  # A panel's margins grow with its levels, and must not reach those of the next.
  panels <- as.integer(points$variable)[is_level][!duplicated(levels)]
  places <- step * (1 + seq_along(labels) + (1 + length(labels)) * (match(panels, unique(panels)) - 1))
  is_crowded <- any(tapply(nchar(labels, "bytes") + 2, panels, sum) > 60 / min(3, nlevels(points$variable)))
  positions[is_level] <- places[match(levels, unique(levels))]
  for (at in which(names(times) %in% points$variable)) {
    own <- points$variable == names(times)[at]
    ends <- range(positions[own])
    place <- function(time) step * ((as.double(time) - ends[1]) / max(diff(ends), 1e-6) - 4 * at)
    ticks <- pretty(if (times[[at]] == "date") .Date(ends) else .POSIXct(ends), 3)
    positions[own] <- place(positions[own])
    is_near <- abs(place(ticks) / step + 4 * at - 0.5) < 1
    places <- c(places, place(ticks)[is_near])
    labels <- c(labels, format(ticks)[is_near])
  }
  places_within <- function(range) places[places >= range[1] & places <= range[2]]
  is_labelled <- function(range) any(abs(range) > step, na.rm = TRUE)
  list(
    positions = positions,
    scale = ggplot2::scale_x_continuous(
      limits = function(range) if (isTRUE(range[2] > step)) range + c(-0.4, 0.4) * step else range,
      breaks = function(range) if (is_labelled(range)) places_within(range) else pretty(range, 4),
      minor_breaks = NULL,
      labels = function(at) if (is_labelled(at)) labels[match(at, places)] else with_commas(at),
      guide = ggplot2::guide_axis(check.overlap = !any(is_level), angle = if (is_crowded) 90 else 0)
    )
  )
}
