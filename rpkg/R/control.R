#' Say how to run
#'
#' Nothing here changes what is learnt, beyond rounding. `NULL` takes the default.
#'
#' @param threads The number of threads. The default is the cores that the process may use: at most
#'   two under `R CMD check`, and one in a forked child, as in [parallel::mclapply()], or on a
#'   [daemon][netbag_daemons].
#' @param engine `"fused"` runs without libtorch, `"torch"` runs on libtorch, and
#'   `"auto"` picks the fused engine wherever it can run the network.
#' @param device `"cpu"`, `"cuda"` or `"cuda:N"`. CUDA needs NVIDIA's NVRTC library or the torch
#'   engine. It has been run from the Rust runtime, but never from R.
#' @param memory_limit The most bytes to use beside the data. Workers and micro-batches are
#'   chosen to fit, and work that cannot fit is refused before it starts. The default is 70% of
#'   what the machine or its cgroup has free. On CUDA the networks must fit the device too. See
#'   [netbag_plan()].
#' @param keep What a fit keeps of each member: `"members"` holds its weights in memory,
#'   `"predictions"` holds only its predictions for the `new_data` given to [netbag()], and any
#'   other string is a folder for one file per member. In [predict()][predict.netbag], a folder
#'   says where those files have moved to. A near miss such as `"prediction"` is refused: write
#'   `"./prediction"` for a folder of that name.
#' @param checkpoint A folder in which members are saved as they train. After an interrupt or a
#'   kill, the same call resumes from it. Other data or options are refused.
#' @param progress Whether to draw a progress bar for long work. The default is [interactive()].
#' @param ... Must be empty.
#' @param checkpoint_seconds,checkpoint_steps How often a running member is saved.
#' @param piece_rows The most rows of a batch to compute at once, in place of the plan's choice.
#' @param precision `"float32"`, or `"bfloat16"` for large matrix products, on the torch engine.
#'   Weights and the optimiser stay in float32.
#' @param stack The most members that train as one, by batched products, on the torch engine. By
#'   default small members are stacked on CUDA, to fill the device, and none are on CPU.
#' @return A list of class `netbag_control`.
#' @examples
#' netbag(mpg ~ ., data = mtcars, times = 5, control = netbag_control(threads = 1))
#' @export
netbag_control <- function(threads = NULL, engine = NULL, device = NULL, memory_limit = NULL,
                           keep = NULL, checkpoint = NULL, progress = NULL, ...,
                           checkpoint_seconds = NULL, checkpoint_steps = NULL, piece_rows = NULL,
                           precision = NULL, stack = NULL) {
  given <- list(
    threads = threads, engine = engine, device = device, memory_limit = memory_limit,
    keep = expand_path(keep), checkpoint = expand_path(checkpoint), progress = progress,
    checkpoint_seconds = checkpoint_seconds, checkpoint_steps = checkpoint_steps,
    piece_rows = piece_rows, precision = precision, stack = stack
  )
  runtime("check_control", c(given, named_options(...)))
  structure(given[!vapply(given, is.null, NA)], class = "netbag_control")
}

expand_path <- function(path) {
  if (is.character(path)) path.expand(path) else path
}

named_options <- function(...) {
  options <- list(...)
  if (length(options) > 0 && !rlang::is_named(options)) {
    fail("option", "every option must be named, as in `times = 100`")
  }
  options
}

# The options of a fit or a trainer. Names come first, as `subset = x > 0` cannot be evaluated.
learning_options <- function(...) {
  misplaced <- intersect(...names(), names(formals(netbag_control)))
  if (length(misplaced) > 0) {
    fail(
      "option", "`", misplaced[1], "` says how to run: give it as `control = netbag_control(",
      misplaced[1], " = ...)`"
    )
  }
  of_glm <- intersect(...names(), c("subset", "na.action"))
  if (length(of_glm) > 0) {
    fail("option", "unknown option ", quoted(of_glm), ": pick the rows of the data beforehand")
  }
  options <- named_options(...)
  network <- options[["network"]]
  is_list <- is.list(network) && is.null(network[["type"]])
  if (is_list && any(vapply(network, inherits, NA, "netbag_network"))) {
    fail("option", "`network` is a list of blocks: join them with net_sequential()")
  }
  options
}

# The control as the runtime takes it. Threads are settled now, as this may not be the process
# that made the control.
settle_control <- function(control) {
  if (!is.null(control)) check_class(control, "netbag_control", "netbag_control()")
  control <- as.list(unclass(control))
  control$threads <- control$threads %||% default_threads()
  control
}

# Whether this is a forked child or a daemon. The runtime knows a fork only if it was loaded first.
is_worker <- function() {
  forks <- isNamespaceLoaded("parallel") && .Platform$OS.type == "unix"
  (forks && asNamespace("parallel")$isChild()) || (isNamespaceLoaded("mirai") && mirai::on_daemon())
}

default_threads <- function() {
  if (is_worker()) return(1)
  checking <- Sys.getenv(c("_R_CHECK_PACKAGE_NAME_", "_R_CHECK_LIMIT_CORES_"), names = FALSE)
  min(usable_threads(), if (!all(tolower(checking) %in% c("", "false"))) 2)
}

usable_threads <- function() {
  .Call(wrap__usable_threads)
}
