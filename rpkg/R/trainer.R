#' One network for your own training loop
#'
#' A trainer is a reference: a step changes it in place, and so changes every copy made with `<-`.
#' For a value, take a [trainer_snapshot()].
#'
#' Arrays go in and plain numbers come out, so keeping a loss keeps no graph. A trainer scales
#' nothing and knows no factors: give it finite numbers of about unit size. It survives [saveRDS()].
#'
#' @param features The number of columns in a batch. For [net_transformer()], `features` and
#'   `outputs` are its `source_size` and `target_size`. For [net_mlstm()], leave both out.
#' @param outputs The number of outcomes, or of classes for `family = "multinomial"`. Two classes
#'   with `family = "binomial"` are one output.
#' @param ... Those options of [netbag()] that describe the network and the optimiser, and `seed`.
#' @param family As in [netbag()]. The default is `"gaussian"`.
#' @param loss A loss of your own, in place of the family's: see [trainer_step()].
#' @param control How to run: see [netbag_control()].
#' @param object A trainer.
#' @param x A numeric matrix or data frame.
#' @param offset Added to each row's output, on the scale of the link.
#' @return `netbag_trainer()` returns a trainer. `predict()` returns a matrix on the scale of the
#'   response, with a column for each outcome, class or quantile level. The binomial family has one
#'   column, for the second class, and the heteroscedastic family has the mean and the variance.
#' @seealso [trainer_step()], [trainer_snapshot()], [trainer_status()], [trainer_parameters()]
#' @examples
#' x <- scale(as.matrix(mtcars[-1]))
#' y <- scale(mtcars$mpg)
#' trainer <- netbag_trainer(ncol(x), 1, hidden_units = 16, seed = 1)
#' for (step in 1:100) trainer_step(trainer, x, y)
#' trainer
#' predict(trainer, x[1:3, ])
#' @export
netbag_trainer <- function(features, outputs = 1, ..., family = NULL, loss = NULL, control = NULL) {
  check_loss(loss)
  options <- learning_options(...)
  if (reads_sequences(options[["network"]])) {
    if (missing(features)) features <- trainer_size(options$network, "source_size")
    if (missing(outputs)) outputs <- trainer_size(options$network, "target_size")
  }
  options$family <- family_name(family)
  options$control <- settle_control(control)
  arguments <- list(
    features = features, outputs = outputs, options = options, default_seed = default_seed(options)
  )
  new_trainer("trainer_new", arguments, loss)
}

# A trainer is an environment of `pointer`, `loss`, `state` and perhaps `sequences`. While the pointer
# lives, the state is an empty hook; serialisation kills the pointer and turns the hook into its bytes.
new_trainer <- function(verb, arguments, loss) {
  trainer <- structure(new.env(parent = emptyenv()), class = "netbag_trainer")
  trainer$loss <- loss
  bring_to_life(trainer, verb, arguments)
  trainer
}

bring_to_life <- function(trainer, verb, arguments) {
  collect_dropped_trainers()
  reply <- runtime(verb, arguments)
  trainer$pointer <- reply$payload
  if (reply$value) trainer$sequences <- TRUE
  trainer$state <- .External(c_new_hook, as.call(list(trainer_bytes, reply$payload)))
}

trainer_bytes <- function(pointer) {
  runtime("trainer_bytes", list(trainer = pointer))$payload
}

# R's collector cannot see a trainer's memory, so it is called whenever that has doubled.
collect_dropped_trainers <- function() {
  live <- .Call(wrap__live_bytes)
  the$surviving_bytes <- min(the$surviving_bytes %||% 0, live)
  if (live > 2 * the$surviving_bytes + 16e6) {
    gc()
    the$surviving_bytes <- .Call(wrap__live_bytes)
  }
}

# Runs a verb of `src/rust/src/trainer.rs`.
on_trainer <- function(trainer, .verb, ...) {
  check_trainer(trainer)
  if (isTRUE(trainer$busy)) fail("busy", "a loss cannot use the trainer that called it")
  if (length(trainer$state) > 0) {
    bring_to_life(trainer, "trainer_revive", list(bytes = trainer$state))
  }
  arguments <- list(trainer = trainer$pointer, ...)
  arguments$batch <- if (!is.null(arguments$batch)) Map(plain_part, arguments$batch, names(arguments$batch))
  runtime(paste0("trainer_", .verb), arguments)
}

# A part of a batch, with its classed numbers as plain ones.
plain_part <- function(part, name) {
  if (is.data.frame(part)) {
    return(Map(plain_part, part, names(part)))
  }
  if (!is.object(part) || is.factor(part)) {
    return(part)
  }
  check_no_units(part, name)
  kind <- kind_of(part)
  if (kind == "factor") part else convert_column(part, kind, name)
}

check_trainer <- function(trainer) {
  check_class(trainer, "netbag_trainer", "netbag_trainer()")
}

# A reply whose value is the number of rows, and whose payload is those rows in turn.
reply_matrix <- function(reply) {
  matrix(reply$payload, nrow = reply$value, byrow = TRUE)
}

#' @rdname netbag_trainer
#' @export
predict.netbag_trainer <- function(object, x, ..., offset = NULL) {
  check_no_dots(...)
  if (!is.null(object$sequences)) fail("argument", "this trainer reads sequences: use netbag_generate()")
  reply_matrix(on_trainer(object, "predict", batch = list(x = x, offset = offset)))
}

#' @export
print.netbag_trainer <- function(x, ...) {
  status <- trainer_status(x)
  loss <- vapply(status[c("mean_loss", "moving_loss")], format, "", digits = 4)
  writeLines(c(
    "A netbag trainer (a reference: steps change it in place)",
    labelled(
      Network = toString(c(
        if (is.null(x$sequences)) c(counted(status$features, "feature"), counted(status$outputs, "output")),
        if (!is.null(x$sequences)) "over sequences", counted(status$parameters, "parameter")
      )),
      Family = if (!is.null(x$loss)) "a loss of your own" else if (is.null(x$sequences)) status$family,
      Engine = status$engine,
      Steps = paste0(with_commas(status$steps), ", at a learning rate of ", status$learn_rate),
      Loss = if (!is.na(status$mean_loss)) paste0("mean ", loss[1], ", moving average ", loss[2])
    )
  ))
  invisible(x)
}
