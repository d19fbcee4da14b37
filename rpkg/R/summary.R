#' Describe a fit
#'
#' `print()` gives the data, the network and the out-of-bag error. `summary()` adds the layers, the
#' options that were used, the members' epochs, and any splitting of batches. `nobs()` counts the
#' rows that were used.
#'
#' @inheritSection tidy.netbag Metrics
#' @param object,x A fit from [netbag()], or its summary.
#' @param ... Not used.
#' @return `summary()` returns a list. Among its elements are `out_of_bag` (the metrics), `settings`
#'   (the options, with their defaults filled in), `pieces` (the most micro-batches that a batch was
#'   split into), and the tibbles `members` and `layers`.
#' @examples
#' fit <- netbag(mpg ~ ., data = mtcars, times = 10)
#' summary(fit)
#' summary(fit)$out_of_bag$rmse
#' @export
summary.netbag <- function(object, ...) {
  structure(tabled_summary(object), class = "summary.netbag")
}

tabled_summary <- function(fit) {
  summary <- runtime("summary", list(model = model_of(fit)))$value
  columns <- c(
    "seed", "index", "epochs", "best_epoch", "train_loss", "valid_loss", "oob_rows", "piece_rows",
    "retries"
  )
  summary$members <- new_table(summary$members[columns])
  columns <- c("name", "depth", "detail", "inputs", "outputs", "parameters")
  summary$layers <- new_table(summary$layers[columns])
  summary
}

#' @rdname summary.netbag
#' @export
print.netbag <- function(x, ...) {
  # The tables are left as lists, so that printing a fit loads no other package.
  writeLines(overview(runtime("summary", list(model = model_of(x)))$value))
  invisible(x)
}

#' @rdname summary.netbag
#' @export
print.summary.netbag <- function(x, ...) {
  writeLines(c(overview(x), "", layer_lines(x$layers), "", training_lines(x)))
  invisible(x)
}

#' @rdname summary.netbag
#' @importFrom stats nobs
#' @export
nobs.netbag <- function(object, ...) {
  as.integer(summary(object)$rows_used)
}

overview <- function(summary) {
  members <- length(summary$members$index)
  outcome <- paste0(
    paste(summary$outcomes, collapse = ", "), " (", summary$family,
    if (!is.null(summary$classes)) paste0(", ", length(summary$classes), " classes"),
    if (summary$has_offset) ", with an offset", ")"
  )
  data <- paste0(
    counted(summary$rows_used, "row"),
    if (summary$rows_used < summary$rows) paste0(" (of ", with_commas(summary$rows), ")"),
    ", ", counted(length(summary$predictors$name), "predictor")
  )
  c(
    paste("A netbag ensemble of", counted(members, "member")),
    labelled(
      Outcome = outcome,
      Data = data,
      Copies = if (summary$copies > 0) paste(counted(summary$copies, "row"), "merged with an identical one"),
      Counts = if (summary$individuals > summary$rows_used - summary$copies) {
        paste("the weights are resampled as", counted(summary$individuals, "individual"))
      },
      Network = paste0(network_text(summary), "; ", counted(summary$parameters, "parameter")),
      Resampling = summary$resample,
      `Out of bag` = if (is.null(summary$outcome_seen_by)) {
        metrics_text(summary$out_of_bag)
      } else {
        paste("none, as", summary$outcome_seen_by, "saw the outcome of every row")
      },
      Kept = switch(summary$keep,
        members = NULL,
        predictions = paste("only predictions, for", counted(summary$kept_rows, "row")),
        paste("in the folder", summary$keep)
      ),
      Diverged = if (summary$diverged > 0) paste(counted(summary$diverged, "member"), "left out"),
      Interrupted = if (summary$interrupted) "this fit has fewer members than were asked for"
    )
  )
}

network_text <- function(summary) {
  network <- summary$settings$learning$network
  if (network$type != "mlp") {
    return(network$type)
  }
  if (length(network$hidden_units) == 0) {
    return(if (summary$settings$inputs == "auto") "linear in clipped inputs" else "linear")
  }
  dropout <- if (isTRUE(network$dropout > 0)) paste(", dropout", network$dropout)
  paste0(paste(network$hidden_units, collapse = "-"), " ", network$activation, dropout)
}

metrics_text <- function(metrics) {
  labels <- c(
    rmse = "RMSE", mae = "MAE", r_squared = "R-squared",
    accuracy = "accuracy", brier = "Brier score", log_loss = "log loss"
  )
  values <- unlist(metrics[names(labels)])
  if (metrics$rows == 0) {
    return("no rows were left out")
  }
  shown <- paste(labels[names(values)], vapply(values, format, "", digits = 3), collapse = ", ")
  paste0(shown, " on ", counted(metrics$rows, "row"))
}

option_pairs <- function(options) {
  options <- options[lengths(options) > 0]
  paste(names(options), vapply(options, format, "", scientific = FALSE), collapse = ", ")
}

optimizer_text <- function(descent) {
  paste0(descent$optimizer, ": ", option_pairs(descent[names(descent) != "optimizer"]))
}

training_lines <- function(summary) {
  settings <- summary$settings
  members <- summary$members
  spread <- function(values) {
    paste0("median ", stats::median(values), ", from ", min(values), " to ", max(values))
  }
  labelled(
    Optimizer = optimizer_text(settings$learning$descent),
    Training = option_pairs(
      settings[c("epochs", "steps", "batch_size", "schedule", "inputs", "numeric_embedding")]
    ),
    Stopping = if (summary$out_of_bag$rows > 0) option_pairs(settings$stopping),
    `Epochs run` = spread(members$epochs),
    `Best epoch` = spread(members$best_epoch),
    Batches = paste0(
      counted(summary$batch_rows, "row"),
      if (summary$pieces > 1) {
        paste0(", split into ", summary$pieces, " micro-batches of ", with_commas(min(members$piece_rows)))
      } else {
        ", not split"
      },
      if (any(members$retries > 0)) {
        paste0("; halved ", counted(sum(members$retries), "time"), " when memory ran out")
      }
    ),
    Engine = summary$engine,
    Seed = paste(format(unique(members$seed), scientific = FALSE, trim = TRUE), collapse = ", ")
  )
}
