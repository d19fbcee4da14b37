#' Describe and plot a fit of sequences
#'
#' `print()` gives the data, the network and the held-out loss. `summary()` adds the stages and the
#' options that were used. `plot()` draws the training and validation loss by step, and needs
#' ggplot2. `nobs()` counts the texts or examples.
#'
#' @param object,x A fit of [net_transformer()] or [net_mlstm()], or its summary.
#' @param ... Not used.
#' @return `summary()` returns a list. Among its elements are `valid_loss`, `valid_bits_per_byte`,
#'   `test` (as from [netbag_evaluate()], if the split had a third part), `split`, `too_long`,
#'   `skipped`, `settings`, and the tibbles `members` and `layers`. `plot()` returns a ggplot.
#' @examplesIf netbag_info()$torch$found
#' fit <- netbag(text_corpus(texts = state.name), network = net_mlstm(16, 8), steps = 20)
#' summary(fit)
#' @export
summary.netbag_sequence <- function(object, ...) {
  structure(tabled_summary(object), class = "summary.netbag_sequence")
}

#' @rdname summary.netbag_sequence
#' @export
print.netbag_sequence <- function(x, ...) {
  writeLines(sequence_overview(runtime("summary", list(model = model_of(x)))$value))
  invisible(x)
}

#' @rdname summary.netbag_sequence
#' @export
print.summary.netbag_sequence <- function(x, ...) {
  settings <- x$settings
  if (isTRUE(settings$steps < settings$epochs * x$steps_per_epoch)) settings$epochs <- NULL
  training <- labelled(
    Optimizer = optimizer_text(settings$learning$descent),
    Training = option_pairs(settings[c("epochs", "steps", "batch_size", "schedule")]),
    Stopping = if (x$split[2] > 0) option_pairs(settings$stopping),
    Epoch = counted(x$steps_per_epoch, "step"),
    `Micro-batches` = paste0(
      "up to ", counted(min(x$members$piece_rows), "position"), if (x$recompute) ", recomputed",
      if (any(x$members$retries > 0)) "; halved when memory ran out"
    ),
    Seed = format(x$seed, scientific = FALSE)
  )
  writeLines(c(sequence_overview(x), "", layer_lines(x$layers), "", training))
  invisible(x)
}

#' @rdname summary.netbag_sequence
#' @export
nobs.netbag_sequence <- function(object, ...) {
  sum(summary(object)$split)
}

sequence_overview <- function(summary) {
  network <- summary$settings$learning$network
  members <- length(summary$members$index)
  words <- switch(network$type,
    mlstm = c(network = "mLSTM", item = "text"),
    transformer = c(network = "Transformer", item = "pair")
  )
  parts <- paste(with_commas(summary$split), c("for training", "for validation", "for testing"))
  loss_text <- function(loss, bits) {
    if (!is.null(loss)) toString(c(sprintf("loss %.4f", loss), sprintf("%.3f bits per byte", bits)))
  }
  c(
    paste0("A netbag ", words[["network"]], if (members > 1) paste(" of", members, "members")),
    labelled(
      Data = paste0(counted(sum(summary$split), words[["item"]]), ": ", toString(parts[summary$split > 0])),
      `Left out` = left_out_text(summary),
      Network = option_pairs(network[names(network) != "type"]),
      Parameters = with_commas(summary$parameters),
      Validation = loss_text(summary$valid_loss, summary$valid_bits_per_byte),
      Test = loss_text(summary$test$loss, summary$test$bits_per_byte),
      Diverged = if (summary$diverged > 0) paste(counted(summary$diverged, "member"), "left out"),
      Stopped = if (summary$salvaged > 0) "training diverged, and the best weights before that were kept",
      Interrupted = if (summary$interrupted) "this fit was cut short"
    )
  )
}

#' @rdname summary.netbag_sequence
#' @export
plot.netbag_sequence <- function(x, ...) {
  check_no_dots(...)
  rlang::check_installed("ggplot2", "to plot a fit.")
  plot_learning(x, summary(x), by_step = TRUE, held_out = "Validation")
}

#' @rdname summary.netbag_sequence
#' @exportS3Method ggplot2::autoplot
autoplot.netbag_sequence <- function(object, ...) {
  plot(object, ...)
}
