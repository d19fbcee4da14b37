#' Step a trainer, or evaluate it
#'
#' * `trainer_step()` updates the weights with a batch, and with any gradient that is waiting.
#' * `trainer_accumulate()` adds a batch to the waiting gradient. The next update is as for one
#'   batch of all those rows. `trainer_apply()` makes that update with no further batch.
#' * `trainer_evaluate()` gives the loss without dropout or gradients.
#' * `trainer_run()` pulls batches from a function, and steps on each.
#'
#' A batch whose loss or gradient is not finite is an error, and changes no weight.
#'
#' @param trainer From [netbag_trainer()].
#' @param x A numeric matrix or data frame. For a network over sequences: a character vector of
#'   texts, a list of sources with `y` the list of their targets, or a [source][text_corpus].
#' @param y A numeric vector or matrix. Classes are a factor, with the same levels in every batch;
#'   or 0 and 1 for the binomial family, and 1, 2, ... for the multinomial.
#' @param weights,offset A case weight and an offset for each row.
#' @param loss A function of `outputs` and `y`, in place of the trainer's loss. `outputs` is the
#'   network's rows x outputs matrix before any link, and `y` is passed on as it was given. It
#'   returns a list with the names `value` and `gradient`: the batch's mean loss, and that mean's
#'   gradient with respect to `outputs`. An error in it reaches you unchanged, and leaves the
#'   trainer as it was.
#' @param batches A function of no arguments. It returns the next batch as `list(x = , y = )`, perhaps
#'   with `weights` and `offset`, or `NULL` when there are no more.
#' @param steps The most batches to pull.
#' @return The batch's mean loss, as one number. `trainer_run()` returns one for each batch, and
#'   `trainer_apply()` returns the trainer invisibly.
#' @examples
#' x <- scale(as.matrix(mtcars[-1]))
#' y <- as.vector(scale(mtcars$mpg))
#' trainer <- netbag_trainer(ncol(x), hidden_units = 16, seed = 1)
#' trainer_step(trainer, x, y)
#'
#' log_cosh <- function(outputs, y) {
#'   list(value = mean(log(cosh(outputs - y))), gradient = tanh(outputs - y) / length(y))
#' }
#' trainer_step(trainer, x, y, loss = log_cosh)
#'
#' next_batch <- function() {
#'   rows <- sample(nrow(x), 8)
#'   list(x = x[rows, ], y = y[rows])
#' }
#' losses <- trainer_run(trainer, next_batch, steps = 200)
#' trainer_evaluate(trainer, x, y)
#' @export
trainer_step <- function(trainer, x, y = NULL, weights = NULL, offset = NULL, loss = NULL) {
  use_batch(trainer, "step", list(x = x, y = y, weights = weights, offset = offset), loss)
}

#' @rdname trainer_step
#' @export
trainer_accumulate <- function(trainer, x, y = NULL, weights = NULL, offset = NULL, loss = NULL) {
  use_batch(trainer, "accumulate", list(x = x, y = y, weights = weights, offset = offset), loss)
}

#' @rdname trainer_step
#' @export
trainer_apply <- function(trainer) {
  on_trainer(trainer, "apply")
  invisible(trainer)
}

#' @rdname trainer_step
#' @export
trainer_evaluate <- function(trainer, x, y = NULL, weights = NULL, offset = NULL, loss = NULL) {
  use_batch(trainer, "evaluate", list(x = x, y = y, weights = weights, offset = offset), loss)
}

#' @rdname trainer_step
#' @export
trainer_run <- function(trainer, batches, steps = Inf, loss = NULL) {
  check_trainer(trainer)
  if (!is.function(batches)) fail("argument", "`batches` must be a function")
  if (!rlang::is_scalar_integerish(steps) || !isTRUE(steps >= 0)) {
    fail("argument", "`steps` must be a whole number of at least 0, or Inf")
  }
  losses <- double()
  while (length(losses) < steps && !is.null(batch <- batches())) {
    parts <- c("x", "y", "weights", "offset")
    if (!is.list(batch) || !"x" %in% names(batch) || !all(names(batch) %in% parts)) {
      fail("callback", "`batches` must return NULL, or a list named from ", quoted(parts))
    }
    losses[length(losses) + 1] <- use_batch(trainer, "step", batch, loss)
  }
  losses
}

# This is the inside of users' loops, so the usual case makes as few R calls as it can.
use_batch <- function(trainer, verb, batch, loss) {
  if (!inherits(trainer, "netbag_trainer")) check_trainer(trainer)
  if (is.null(loss)) loss <- .subset2(trainer, "loss")
  if (!is.null(.subset2(trainer, "sequences"))) {
    return(use_sequences(trainer, verb, batch, loss))
  }
  if (!is.null(loss)) {
    return(use_own_loss(trainer, verb, batch, loss))
  }
  value <- .External(c_learn, .subset2(trainer, "pointer"), verb, batch)
  if (is.double(value)) {
    return(value)
  }
  checked(value) %||% on_trainer(trainer, verb, batch = batch)$value
}

check_loss <- function(loss) {
  if (!is.null(loss) && !is.function(loss)) fail("argument", "`loss` must be a function")
}

# The loss runs between two calls into the runtime, so whatever it signals passes through only R.
use_own_loss <- function(trainer, verb, batch, loss) {
  check_loss(loss)
  if (!is.null(batch$weights) || !is.null(batch$offset)) {
    fail("argument", "`weights` and `offset` have no effect on your own `loss`: apply them in it")
  }
  trains <- verb != "evaluate"
  outputs <- reply_matrix(on_trainer(trainer, "outputs", batch = batch["x"], training = trains))
  result <- while_busy(trainer, loss(outputs, batch$y))
  value <- if (is.list(result)) result[["value"]]
  if (!is.numeric(value) || length(value) != 1) {
    fail("callback", "`loss` must return a list with the names `value` (one number) and `gradient`")
  }
  if (!trains) {
    if (!is.finite(value)) fail("diverged", "the loss is not finite")
    return(as.double(value))
  }
  gradient <- result[["gradient"]]
  if (!is.numeric(gradient) || !identical(dim(as.matrix(gradient)), dim(outputs))) {
    shape <- paste(dim(outputs), collapse = " x ")
    fail("callback", "`loss` must return a list with the names `value` and `gradient`, and a numeric ",
         "`gradient` of ", shape, ", like its `outputs`")
  }
  on_trainer(trainer, verb, batch = batch["x"], value = as.double(value), gradient = gradient)$value
}

# A step from inside the loss would leave its gradient stale. With no pointer, no call is short.
while_busy <- function(trainer, work) {
  pointer <- trainer$pointer
  on.exit(list2env(list(pointer = pointer, busy = FALSE), trainer))
  list2env(list(pointer = NULL, busy = TRUE), trainer)
  work
}
