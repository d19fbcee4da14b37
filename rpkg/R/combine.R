#' Add members to a fit, or join fits
#'
#' A member is identified by its seed and its number, so a fit grown from 10 members to 30 is the
#' fit of 30. Growing first fills any gaps that an interrupt left. Both functions work out the
#' out-of-bag results and the calibration of intervals again.
#'
#' Fits of sequences grow and join too, with their source as `data`. Their seed also fixes the split,
#' so those with a test share must have one seed. A joined fit has no `test` result, which needs the
#' source: use [netbag_evaluate()].
#'
#' @inheritParams netbag_importance
#' @param fit A fit from [netbag()].
#' @param times The number of members to add.
#' @param ... For `c()`, fits of the same data and options. No two may hold the same member, so they
#'   must differ in `seed` or in `first_member`. For `netbag_grow()` it must be empty.
#' @param new_data For a fit that keeps only predictions, the rows that it was given.
#' @param control How to run: see [netbag_control()]. The fit's `keep` carries over, and nothing
#'   else does.
#' @return A fit of class `netbag`.
#' @seealso [netbag_daemons] to spread the members over processes or machines
#' @examples
#' fit <- netbag(mpg ~ ., data = mtcars, times = 5, seed = 1)
#' netbag_grow(fit, mtcars, times = 10)
#' c(fit, netbag(mpg ~ ., data = mtcars, times = 5, seed = 2))
#' @export
netbag_grow <- function(fit, data, times, ..., y = NULL, weights = NULL, offset = NULL,
                        new_data = NULL, control = NULL) {
  check_no_dots(...)
  check_fit(fit, sequences = TRUE)
  if (missing(times)) fail("option", "`times`, the number of members to add, must be given")
  job <- list(blueprint = fit$blueprint, control = control)
  control <- settle_control(control)
  if (inherits(fit, "netbag_sequence")) {
    refuse_for_sequences(names(match.call())[names(match.call()) != "data"])
    if (missing(data)) fail("data", "the sequences must be given, as a fit keeps none")
    job$source <- as_source(data, control, needs_target = TRUE)
  } else {
    job$data <- training_again(fit, data, y, rlang::enquo(weights), rlang::enquo(offset))
    job$rows <- if (!is.null(new_data)) forge_rows(fit$blueprint, new_data)
  }
  if (uses_daemons(control, fit$about$keep)) {
    return(grow_on_daemons(model_of(fit), times, job))
  }
  train_members("grow", growth(model_of(fit), times, job), job$blueprint, control)
}

# The arguments of the verb "grow".
growth <- function(model, times, job) {
  control <- settle_control(job$control)
  list(model = model, times = times, data = job$data, rows = job$rows, source = job$source, control = control)
}

#' @rdname netbag_grow
#' @export
c.netbag <- function(...) {
  fits <- list(...)
  for (at in seq_along(fits)) check_fit(fits[[at]], paste0("..", at), sequences = TRUE)
  if (length(unique(vapply(fits, inherits, NA, "netbag_sequence"))) > 1) {
    fail("argument", "a fit of a table and a fit of sequences cannot be joined")
  }
  reply <- runtime("merge", list(models = lapply(fits, model_of)))
  new_netbag(reply$payload, reply$value, fits[[1]]$blueprint)
}
