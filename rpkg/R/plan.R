#' The memory that a fit would need
#'
#' Gives the plan that [netbag()] would follow under its `memory_limit`, or the refusal that it
#' would give, without training anything.
#'
#' @param x,... The arguments of [netbag()].
#' @return A list of class `netbag_plan`, with `peak_bytes`, `memory_limit`, `engine`, `workers`,
#'   `stack` (the members that a worker trains as one), `batch_rows`, `piece_rows` (the most rows of
#'   a batch that are computed at once), `recompute` (whether activations are recomputed block by
#'   block), `items` and, on CUDA, `device_limit`. `items` is a tibble of `part`, `block`, `bytes`
#'   over all workers, and `fixed_bytes`, which do not shrink with the batch.
#'   For sequences, a row is a position in one.
#' @examples
#' netbag_plan(mpg ~ ., data = mtcars, times = 100, hidden_units = c(512, 512))
#' @export
netbag_plan <- function(x, ...) {
  plan <- if (!missing(x) && inherits(x, "netbag_source")) {
    c(runtime("plan", sequence_request(x, ...))$value, unit = "position")
  } else {
    job <- if (missing(x)) as_job(...) else as_job(x, ...)
    runtime("plan", list(data = job$data, rows = job$rows, options = job$options, default_seed = 0))$value
  }
  plan$items$block <- as.character(plan$items$block)
  plan$items <- new_table(plan$items[c("part", "block", "bytes", "fixed_bytes")])
  structure(plan, class = "netbag_plan")
}

#' @export
print.netbag_plan <- function(x, ...) {
  items <- x$items[x$items$bytes > 0, ]
  table <- list(
    part = items$part,
    block = ifelse(is.na(items$block), "", items$block),
    bytes = bytes_text(items$bytes),
    fixed = bytes_text(items$fixed_bytes)
  )
  split <- if (x$piece_rows < x$batch_rows) paste(", in micro-batches of", with_commas(x$piece_rows))
  limit <- if (x$memory_limit < 2^63) paste(", within a limit of", bytes_text(x$memory_limit))
  writeLines(c(
    labelled(
      Peak = paste0(bytes_text(x$peak_bytes), limit),
      Engine = paste0(x$engine, ", ", counted(x$workers, "worker")),
      Device = if (!is.null(x$device_limit)) paste(bytes_text(x$device_limit), "for the networks"),
      Stacks = if (x$stack > 1) counted(x$stack, "member"),
      Batches = paste0(counted(x$batch_rows, x$unit %||% "row"), split),
      Activations = if (x$recompute) "recomputed block by block"
    ),
    "",
    text_table(table, right = c("bytes", "fixed")),
    "",
    "Fixed bytes do not shrink with the batch."
  ))
  invisible(x)
}
