#' Spread members over processes or machines
#'
#' While [mirai::daemons()] are set, [netbag()] and [netbag_grow()] train their members on them.
#' Each daemon needs the same version of netbag, and is sent the data once. On machines with the
#' same instruction set, the result is the fit that one process would give.
#'
#' * A daemon trains one member at a time on one thread. If `threads` is set in [netbag_control()],
#'   it trains that many at a time. `memory_limit` applies to each daemon.
#' * If a daemon dies, its unfinished members go to another. If the last one dies, this process
#'   trains the rest, with a warning. An interrupt keeps what has come back: see
#'   [netbag_interrupted()].
#' * This process checks the data, trains a density network's pilot, and joins the members, for
#'   which it briefly holds them twice.
#' * A fit with a `checkpoint`, or with `keep` set to a folder, runs in this process with a message,
#'   since a daemon may not share its files. So does any fit while no daemon is connected.
#' * A fit of sequences is spread if it has several members. Each daemon must be able to read the source's
#'   files, if it has any.
#' * A fit that is started on a daemon, as in `tune::tune_grid()`, stays there, on one thread unless
#'   `threads` is set.
#'
#' @examplesIf interactive() && requireNamespace("mirai", quietly = TRUE)
#' mirai::daemons(2)
#' netbag(mpg ~ ., data = mtcars, times = 100)
#' mirai::daemons(0)
#' @name netbag_daemons
NULL

uses_daemons <- function(control, keep = control$keep) {
  if (!isNamespaceLoaded("mirai") || is_worker() || !mirai::daemons_set()) {
    return(FALSE)
  }
  obstacle <- if (!is.null(control$checkpoint)) {
    "daemons may not share the `checkpoint` folder"
  } else if (!is.null(keep) && !keep %in% c("members", "predictions")) {
    "daemons may not share the `keep` folder"
  } else if (working_daemons() == 0) {
    "no daemon takes work"
  }
  if (!is.null(obstacle)) {
    message <- paste0("Training in this process, as ", obstacle, ".")
    rlang::inform(message, class = c("netbag_message_local", "netbag_message"))
  }
  is.null(obstacle)
}

# If a daemon dies before a broadcast reaches it, mirai gives the others no more work. Then tasks
# wait while none runs.
working_daemons <- function() {
  info <- as.list(mirai::info())
  if (isTRUE(info$awaiting > 0 && info$executing == 0)) 0 else info$connections %||% 0
}

# `request` is for the verb "fit".
fit_on_daemons <- function(request, job) {
  the$interrupted <- NULL
  begun <- runtime("begin", request, await_with(job$options$control))
  grow_on_daemons(begun$payload, begun$value, job)
}

# `job` is list(data, rows, blueprint, control) or list(source, control), with the control as the user
# gave it, so that each process settles its own threads.
grow_on_daemons <- function(model, times, job) {
  the$interrupted <- NULL
  indices <- runtime("lacking", list(model = model, times = times))$value
  shared <- c(job[intersect(names(job), c("data", "rows", "source", "control"))], list(
    model = runtime("emptied", list(model = model, index = 0))$payload,
    version = getNamespaceVersion("netbag")
  ))
  pool <- rlang::new_environment(list(trained = 0))
  interrupted <- tryCatch(
    {
      train_parts(split_indices(indices, job$control$threads %||% 1), shared, pool)
      FALSE
    },
    interrupt = function(condition) TRUE
  )
  # The first model says which engine ran, so the one that was grown comes last.
  reply <- suspendInterrupts(gather(c(pool$joined, pool$models, list(model)), interrupted))
  left <- times - pool$trained
  rm(pool)
  if (!is.null(job$source) && !interrupted && left == 0) {
    # The test share is scored once, with all the members.
    arguments <- growth(reply$payload, 0, job)
    reply <- runtime("complete", arguments, await_with(arguments$control))
  }
  fit <- new_netbag(reply$payload, reply$value, job$blueprint)
  if (interrupted) {
    return(if (fit$about$members > 0) hand_back(fit) else rlang::interrupt())
  }
  if (left > 0) {
    caution("daemons", "No daemon takes work, so this process trains ", counted(left, "member"), ".")
    arguments <- growth(model_of(fit), left, job)
    fit <- train_members("grow", arguments, job$blueprint, arguments$control)
  }
  # Joining raises the runtime's error for a fit whose members all diverged.
  if (fit$about$members == 0) c(fit) else if (left > 0) fit else report_omissions(fit)
}

# Runs of consecutive indices, none longer than `size`.
split_indices <- function(indices, size) {
  place <- seq_along(indices)
  starts <- (place - 1) %% size == 0 | c(TRUE, diff(indices) != 1)
  unname(split(indices, cumsum(starts)))
}

gather <- function(models, interrupted = FALSE) {
  runtime("gather", list(models = models, interrupted = interrupted))
}

# A daemon that joins late hands back every part that it is given until one brings the data, so
# mirai's queue is kept short: this many parts for each daemon, topped up this often.
queued_parts <- 4
top_up_seconds <- 0.005

# Has mirai run each part, until all are in `pool` or no daemon is left.
train_parts <- function(parts, shared, pool) {
  key <- basename(tempfile())
  tasks <- sharing <- list()
  on.exit({
    mirai::stop_mirai(c(tasks, sharing))
    if (working_daemons() > 0) hold_everywhere(NULL, NULL)
  })
  sharing <- hold_everywhere(key, shared)
  bar <- if (shared$control$progress %||% interactive()) new_progress_bar(environment())
  total <- sum(lengths(parts))
  # The tasks are for the first parts, in order.
  while (length(parts) > 0) {
    # Asked first, so that whatever a daemon sent before it died is taken in below.
    daemons <- working_daemons()
    for (at in rev(which(!vapply(tasks, mirai::unresolved, NA)))) {
      result <- tasks[[at]]$data
      if (is.raw(result)) {
        suspendInterrupts(take_part(pool, result, length(parts[[at]])))
        tasks[[at]] <- parts[[at]] <- NULL
      } else {
        check_part(result)
        tasks[[at]] <- send_part(parts[[at]], key, if (is.null(result)) shared)
      }
    }
    if (daemons == 0) break
    for (at in setdiff(seq_len(min(length(parts), queued_parts * daemons)), seq_along(tasks))) {
      tasks[[at]] <- send_part(parts[[at]], key)
    }
    if (!is.null(bar)) {
      status <- paste0(pool$trained, "/", total, " members")
      cli::cli_progress_update(id = bar, set = floor(999 * pool$trained / total), status = status)
    }
    Sys.sleep(top_up_seconds)
  }
}

# Each part repeats the training outcomes, so parts are joined this many at a time.
joined_at_once <- 32

take_part <- function(pool, model, members) {
  pool$models <- c(pool$models, list(model))
  pool$trained <- pool$trained + members
  if (length(pool$models) == joined_at_once) {
    pool$joined <- c(pool$joined, list(gather(pool$models)$payload))
    pool$models <- NULL
  }
}

# mirai's error value for a task whose daemon has gone.
connection_reset <- 19

# Fails unless a part without a result is worth sending again.
check_part <- function(result) {
  if (mirai::is_mirai_error(result)) {
    fail("engine", "a daemon could not train its members: ", conditionMessage(result))
  }
  if (mirai::is_error_value(result) && !isTRUE(as.vector(result) == connection_reset)) {
    fail("engine", "a daemon's work was stopped (mirai's error value is ", as.vector(result), ")")
  }
  checked(result)
}

hold_everywhere <- function(key, shared) {
  call <- quote(asNamespace("netbag")$hold_shared(key, shared))
  unclass(mirai::everywhere(call, .args = list(key = key, shared = shared)))
}

send_part <- function(indices, key, shared = NULL) {
  call <- quote(asNamespace("netbag")$train_part(indices, key, shared))
  mirai::mirai(call, .args = list(indices = indices, key = key, shared = shared))
}

# The next two run on a daemon.

hold_shared <- function(key, shared) {
  the$shared <- if (!is.null(key)) c(shared, key = key)
  NULL
}

# Returns a model's bytes or a failure, or NULL from a daemon that joined too late to get the data.
train_part <- function(indices, key, shared) {
  if (!is.null(shared)) hold_shared(key, shared)
  job <- the$shared
  if (!identical(job$key, key)) {
    return(NULL)
  }
  tryCatch(
    {
      version <- getNamespaceVersion("netbag")
      if (version != job$version) {
        fail("engine", "a daemon has netbag ", version, ", and this process has ", job$version)
      }
      model <- runtime("emptied", list(model = job$model, index = indices[1]))$payload
      runtime("grow", growth(model, length(indices), job))$payload
    },
    netbag_error = function(error) {
      kind <- sub("netbag_error_", "", class(error)[1])
      list(failure = list(kind = kind, message = error$message))
    }
  )
}
