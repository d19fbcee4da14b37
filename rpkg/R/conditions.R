# Messages are pasted, never interpolated, so users' text stays text.

fail <- function(kind, ..., parent = NULL) {
  rlang::abort(
    paste0(...),
    class = c(paste0("netbag_error_", kind), "netbag_error"),
    call = sys.frame(user_frame()),
    parent = parent
  )
}

caution <- function(kind, ...) {
  rlang::warn(paste0(...), class = c(paste0("netbag_warning_", kind), "netbag_warning"))
}

# The number of the frame by which the user entered the package.
user_frame <- function() {
  package <- topenv()
  parents <- sys.parents()
  frame <- entry <- sys.nframe()
  while (frame > 0) {
    home <- environment(sys.function(frame))
    if (identical(home, package)) {
      entry <- frame
    } else if (!is_plumbing(home, package)) {
      break
    }
    frame <- if (parents[frame] < frame) parents[frame] else 0
  }
  entry
}

# Whether a function of this environment is one of base R's, or a closure inside one of ours.
is_plumbing <- function(home, package) {
  is.null(home) || identical(topenv(home), .BaseNamespaceEnv) || identical(topenv(home), package)
}

# Runs the user's or another package's code on the data.
as_data_error <- function(code, message) {
  tryCatch(code, error = function(cause) fail("data", message, parent = cause))
}

# The runtime returns its errors as values.
checked <- function(result) {
  if (is.list(result) && !is.null(result$failure)) {
    fail(result$failure$kind, result$failure$message)
  }
  result
}

quoted <- function(names) {
  shown <- paste0("`", utils::head(names, 5), "`", collapse = ", ")
  if (length(names) > 5) paste(shown, "and", length(names) - 5, "more") else shown
}

counted <- function(count, noun) {
  paste0(format(count, big.mark = ",", scientific = FALSE), " ", noun, if (count != 1) "s")
}

check_class <- function(object, class, maker, name = deparse(substitute(object))) {
  if (!inherits(object, class)) {
    fail("argument", "`", name, "` must come from ", maker, ", not be a ", class(object)[1])
  }
}

check_fit <- function(fit, name = "fit", sequences = FALSE) {
  check_class(fit, "netbag", "netbag()", name)
  if (!sequences && inherits(fit, "netbag_sequence")) only_for_tables()
}

check_no_dots <- function(...) {
  if (...length() > 0) {
    names <- setdiff(...names(), c("", NA))
    fail("argument", "unknown argument ", if (length(names) > 0) quoted(names) else "without a name")
  }
}
