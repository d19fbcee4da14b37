# From a job to a fit. A job is list(data, rows, options, blueprint, control), from new_job().

run_job <- function(job, call) {
  job$blueprint$call <- lean_call(call)
  request <- list(
    outcome_seen_by = job$blueprint$outcome_seen_by,
    data = job$data,
    rows = job$rows,
    options = job$options,
    default_seed = default_seed(job$options)
  )
  if (uses_daemons(job$options$control)) {
    return(fit_on_daemons(request, job))
  }
  train_members("fit", request, job$blueprint, job$options$control)
}

# R's generator is left alone when a seed is given.
default_seed <- function(options) {
  if (is.null(options[["seed"]])) sample.int(.Machine$integer.max, 1) else 0
}

# Runs the verb "fit" or "grow", and returns the fit. An interrupt keeps the finished members.
train_members <- function(verb, arguments, blueprint, control) {
  the$interrupted <- NULL
  interrupted <- FALSE
  wait <- function(task) {
    tryCatch(await_with(control)(task), interrupt = function(condition) {
      interrupted <<- TRUE
      .Call(wrap__task_finish, task)
      await(task)
      if (!is.null(.Call(wrap__task_reply, task)$failure)) rlang::interrupt()
    })
  }
  reply <- runtime(verb, arguments, wait)
  fit <- new_netbag(reply$payload, reply$value, blueprint)
  if (interrupted) hand_back(fit) else report_omissions(fit)
}

# `model` is a model file's bytes that the runtime has just written or verified, and `about` the value
# that it gave with them.
new_netbag <- function(model, about, blueprint) {
  class <- c(if (isTRUE(about$sequences)) "netbag_sequence", "netbag")
  fit <- structure(list(model = model, about = about, blueprint = blueprint), class = class)
  .External(c_mark_verified, fit, 1L)
  fit
}

# A fit's bytes. Those that have been through a file or a connection are verified on first use.
model_of <- function(fit) {
  if (!.External(c_is_verified, .subset2(fit, "model"))) {
    runtime("verify", list(model = fit$model, origin = "this fit's model"))
    .External(c_mark_verified, fit, match("model", names(fit)))
  }
  .subset2(fit, "model")
}

report_omissions <- function(fit) {
  about <- fit$about
  if (isTRUE(about$missing_outcomes > 0)) {
    rlang::inform(
      paste0("Dropped ", counted(about$missing_outcomes, "row"), " with a missing outcome."),
      class = c("netbag_message_missing_outcome", "netbag_message")
    )
  }
  if (isTRUE(about$salvaged > 0)) {
    caution("diverged", "Training diverged, so the best earlier weights were kept. Lower `learn_rate`.")
  }
  if (about$diverged > 0) {
    caution(
      "diverged", "Left out ", counted(about$diverged, "member"), " that diverged; ",
      about$members, " remain. Lower `learn_rate`, or set `gradient_clip`."
    )
  }
  fit
}
