# The training data again, for the verbs that need it, since a fit keeps no predictors.

# Returns list(x, offset, y, weights). `y` is for data without the outcome, and defaults to the fit's
# own. `weights` and `offset` are the user's arguments, as quosures.
training_again <- function(fit, data, y, weights, offset) {
  check_data_given(data)
  blueprint <- fit$blueprint
  data <- as_in_training(blueprint, data)
  rows <- training_rows(fit, data, y)
  # A recipe's steps may have dropped rows, and their case weights with them.
  is_marked <- is.list(blueprint$weights) && rlang::quo_is_null(weights) &&
    all(blueprint$weights$columns %in% case_weight_columns(rows$baked))
  list(
    x = rows$x,
    offset = forge_offset(blueprint, data, offset),
    y = rows$y,
    weights = forge_argument(blueprint$weights, if (is_marked) rows$baked else data, weights, "weights")
  )
}

check_data_given <- function(data) {
  if (missing(data)) fail("data", "`data` must be given, as a fit keeps no predictors")
}

# Returns list(x, y, baked), where `baked` is all that a recipe made of the data.
training_rows <- function(fit, data, y = NULL) {
  blueprint <- fit$blueprint
  is_known <- has_outcome(blueprint, data)
  baked <- if (is_known && !is.null(blueprint$recipe$recipe)) bake_as_in_training(blueprint, data)
  x <- if (is.null(baked)) {
    forge_predictors(blueprint, data)
  } else {
    conform_columns(take_columns(baked$columns, blueprint$labels), blueprint$kinds)
  }
  y <- if (!is.null(y) || !is_known) {
    outcome_list(y %||% observed(fit))
  } else if (!is.null(blueprint$recipe)) {
    baked$outcomes %||% as.list(bake(blueprint, data, outcomes = TRUE)$outcomes)
  } else {
    lapply(blueprint$outcomes, evaluate, as_frame(data, "data"), blueprint$outcome_scope$env)
  }
  y <- outcome_columns(y, fit$about$family)
  if (!is.null(fit$about$classes)) {
    codes <- match(as_bytes(as.character(y[[1]])), as_bytes(classes_of(fit)))
    y[[1]] <- structure(codes, levels = fit$about$classes, class = "factor")
  }
  list(x = x, y = y, baked = baked$columns)
}

# Whether `data` has the columns that the outcome is made from.
has_outcome <- function(blueprint, data) {
  needed <- c(blueprint$outcome_scope$columns, names(blueprint$recipe$ptypes$outcomes))
  length(needed) > 0 && all(needed %in% colnames(data))
}

# A number for each of a few predictors, which changes with the order of the rows. Outcomes alone
# cannot tell apart the rows of one class.
order_marks <- function(x, at = seq_len(min(20, if (is.matrix(x)) ncol(x) else length(x)))) {
  count <- if (is.matrix(x)) nrow(x) else max(0, lengths(x[at]))
  rows <- seq(1, by = ceiling(count / marked_rows), length.out = min(count, marked_rows))
  rows <- rows[rows <= count]
  waves <- cos(rows)
  mark <- function(at) sum(as.double(if (is.matrix(x)) x[rows, at] else x[[at]][rows]) * waves, na.rm = TRUE)
  stats::setNames(vapply(at, mark, 0), column_names(x)[at])
}

# Longer data is sampled evenly, so that marking it costs a fit nothing.
marked_rows <- 5000

column_names <- function(x) {
  if (is.matrix(x)) colnames(x) else names(x)
}

# Refuses data whose rows are not the fit's, one for one.
check_training_rows <- function(fit, data) {
  blueprint <- fit$blueprint
  if (length(steps_of(blueprint, reordering_steps)) > 0) {
    fail("data", "the recipe reorders the rows, so out-of-bag predictions cannot be matched to `data`")
  }
  rows <- training_rows(fit, as_in_training(blueprint, data))
  marks <- blueprint$order_marks
  by_name <- !is.null(blueprint$labels) && !is.null(column_names(rows$x))
  at <- if (by_name) match(names(marks), column_names(rows$x)) else seq_along(marks)
  kept <- as.double(observed(fit))
  given <- unlist(lapply(rows$y, as.double), use.names = FALSE)
  agree <- function(a, b) length(a) == length(b) && isTRUE(all(abs(a - b) <= 1e-9 * abs(b)))
  is_same <- !anyNA(at) && agree(order_marks(rows$x, at), as.double(marks)) &&
    agree(given[!is.na(kept)], kept[!is.na(kept)])
  if (!is_same) {
    fail(
      "data", "`data` is not the training data in its order, so out-of-bag predictions would go to ",
      "the wrong rows: use `new_data` for other rows"
    )
  }
}

is_training_data <- function(fit, data) {
  tryCatch(is.null(check_training_rows(fit, data)), netbag_error_data = function(error) FALSE)
}
