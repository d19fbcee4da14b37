#' Plot a fit
#'
#' Draws the members' learning curves beside the out-of-bag predictions against what was observed.
#' It needs ggplot2.
#'
#' @param x A fit from [netbag()].
#' @param type `"learning"` draws each member's training and out-of-bag loss by epoch, with a dot
#'   where its weights were kept. `"oob"` draws out-of-bag predictions against the outcome, or for
#'   classes, counts of predicted against observed. The default is both, where there are out-of-bag
#'   rows.
#' @param ... Must be empty.
#' @return With one `type`, a ggplot, which draws when it is printed. Otherwise both are drawn, and
#'   a list of them is returned invisibly.
#' @examplesIf requireNamespace("ggplot2", quietly = TRUE)
#' fit <- netbag(mpg ~ ., data = mtcars, times = 10)
#' plot(fit)
#' plot(fit, type = "oob") + ggplot2::labs(title = "Fuel economy")
#' @importFrom rlang .data
#' @export
plot.netbag <- function(x, type = NULL, ...) {
  check_no_dots(...)
  rlang::check_installed("ggplot2", "to plot a fit.")
  plotters <- list(learning = plot_learning, oob = plot_out_of_bag)
  summary <- summary(x)
  if (!is.null(type)) {
    if (!rlang::is_string(type, names(plotters))) {
      fail("option", "`type` must be \"learning\" or \"oob\"")
    }
    return(plotters[[type]](x, summary))
  }
  if (summary$out_of_bag$rows == 0) plotters$oob <- NULL
  plots <- lapply(plotters, function(plotter) plotter(x, summary))
  grid::grid.newpage()
  grid::pushViewport(grid::viewport(layout = grid::grid.layout(1, length(plots))))
  on.exit(grid::popViewport())
  for (at in seq_along(plots)) print(plots[[at]], vp = grid::viewport(layout.pos.col = at))
  invisible(plots)
}

plot_colours <- c(Training = "grey45", `Out of bag` = "#0072B2")

# More curves than this would only be ink.
most_curves <- 100

plot_learning <- function(fit, summary, by_step = !is.null(summary$settings$stopping$validate_every),
                          held_out = "Out of bag") {
  history <- netbag_history(fit)
  history <- history[history$member <= most_curves, ]
  curves <- data.frame(
    member = history$member,
    time = if (by_step) history$step else history$epoch,
    loss = c(history$train_loss, history$valid_loss),
    rows = factor(rep(names(plot_colours), each = nrow(history)), names(plot_colours))
  )
  is_kept <- history$valid_loss == summary$members$valid_loss[history$member]
  kept <- curves[nrow(history) + which(is_kept), ]
  curves <- curves[is.finite(curves$loss), ]
  shown <- max(history$member)
  alpha <- min(1, 1.5 / sqrt(shown))
  geom <- if (anyDuplicated(history$member)) ggplot2::geom_line else ggplot2::geom_point
  ggplot2::ggplot(curves, ggplot2::aes(.data$time, .data$loss, colour = .data$rows)) +
    geom(ggplot2::aes(group = interaction(.data$member, .data$rows), alpha = .data$rows)) +
    ggplot2::scale_alpha_manual(values = alpha * c(if (by_step) 0.4 else 1, 1), guide = "none") +
    ggplot2::geom_point(data = kept, colour = "#D55E00", size = 1) +
    (if (all(curves$loss > 0)) ggplot2::scale_y_log10()) +
    ggplot2::scale_colour_manual(values = plot_colours, labels = c(`Out of bag` = held_out)) +
    ggplot2::guides(colour = ggplot2::guide_legend(override.aes = list(alpha = 1))) +
    ggplot2::labs(
      title = "Learning curves",
      subtitle = paste0(
        if (shown < fit$about$members) "The first ", counted(shown, "member"),
        if (nrow(kept) > 0) "; dots mark the weights kept"
      ),
      x = if (by_step) "Step" else "Epoch", y = "Loss", colour = NULL
    ) +
    ggplot2::theme_minimal() +
    ggplot2::theme(legend.position = "bottom")
}

plot_out_of_bag <- function(fit, summary) {
  plot <- if (is.null(fit$about$classes)) plot_agreement(fit) else plot_confusion(fit)
  if (summary$out_of_bag$rows == 0) {
    fail("option", "this fit's `resample` left no rows out of bag")
  }
  metrics <- summary$out_of_bag[c("rows", "rmse", "r_squared", "accuracy", "brier")]
  name <- if (length(summary$outcomes) == 1) summary$outcomes
  plot +
    ggplot2::labs(
      title = "Out-of-bag predictions", subtitle = metrics_text(metrics),
      x = paste(c("Predicted", name), collapse = " "), y = paste(c("Observed", name), collapse = " ")
    ) +
    ggplot2::theme_minimal()
}

plot_agreement <- function(fit) {
  outcomes <- fit$about$outcomes
  predicted <- fitted(fit)
  points <- stats::na.omit(data.frame(
    predicted = as.vector(predicted),
    observed = as.vector(observed(fit)),
    outcome = factor(rep(outcomes, each = NROW(predicted)), outcomes)
  ))
  ggplot2::ggplot(points, ggplot2::aes(.data$predicted, .data$observed)) +
    ggplot2::geom_abline(colour = plot_colours[[1]], linetype = "dashed") +
    ggplot2::geom_point(colour = plot_colours[[2]], alpha = max(0.05, min(1, 12 / sqrt(nrow(points))))) +
    if (length(outcomes) > 1) ggplot2::facet_wrap("outcome", scales = "free")
}

plot_confusion <- function(fit) {
  predicted <- as_classes(ask(fit, list(type = "class"))$numbers, fit)
  counts <- as.data.frame(table(predicted, observed = observed(fit)), responseName = "rows")
  ggplot2::ggplot(counts, ggplot2::aes(.data$predicted, .data$observed)) +
    ggplot2::geom_tile(ggplot2::aes(fill = .data$rows), colour = "white", show.legend = FALSE) +
    ggplot2::geom_text(ggplot2::aes(label = .data$rows)) +
    ggplot2::scale_fill_gradient(low = "grey96", high = "#56B4E9") +
    ggplot2::scale_y_discrete(limits = rev)
}
