# Every call into the runtime is a task: R starts it, polls it and closes it, so no Rust frame lies
# under an error or an interrupt. The verbs are in `src/rust/src/{fit,ensemble,sequence,trainer}.rs`.

# How long a task runs between looks for an interrupt. Waiting ends as soon as the task does.
poll_seconds <- 0.05

# Returns list(value, payload). `wait` gets the task, and returns once it is over.
runtime <- function(verb, arguments = list(), wait = await) {
  .External(c_expand, arguments)
  task <- .Call(wrap__task_new)
  on.exit(.Call(wrap__task_close, task))
  checked(.Call(wrap__task_start, task, verb, arguments))
  wait(task)
  reply <- checked(.Call(wrap__task_reply, task))
  if (is.null(reply$kind)) {
    return(reply)
  }
  payload <- .External(c_allocate, reply$kind, reply$length)
  checked(.Call(wrap__task_fill, task, payload))
  list(value = reply$value, payload = payload)
}

await <- function(task, progress = FALSE) {
  bar <- NULL
  while (!is.null(state <- .Call(wrap__task_wait, task, poll_seconds))) {
    .External(c_check_interrupt)
    if (progress) {
      bar <- bar %||% new_progress_bar(environment())
      members <- if (state[3] > 1) paste0(state[2], "/", state[3], " members") else ""
      cli::cli_progress_update(id = bar, set = floor(999 * state[1]), status = members)
    }
  }
}

new_progress_bar <- function(frame) {
  format <- "netbag {cli::pb_bar} {cli::pb_percent} {cli::pb_status} | {cli::pb_eta} left"
  cli::cli_progress_bar(total = 1000, format = format, .envir = frame)
}

# Waits with a progress bar, if the control wants one.
await_with <- function(control) {
  function(task) await(task, control$progress %||% interactive())
}
