# New data, treated as a fit's blueprint says.

# Returns list(x, offset) for the runtime. `offset` is the user's argument, as a quosure.
forge_rows <- function(blueprint, new_data, offset = rlang::quo(NULL)) {
  new_data <- as_in_training(blueprint, new_data)
  list(x = forge_predictors(blueprint, new_data), offset = forge_offset(blueprint, new_data, offset))
}

as_in_training <- function(blueprint, data) {
  scales <- blueprint$scales
  if (is.null(scales) || !is.data.frame(data)) {
    return(data)
  }
  is_plain <- length(scales$units) + length(scales$levels) + length(.Call(wrap__odd_columns, data)) == 0
  if (is_plain) data else on_training_scales(data, scales, source_columns(blueprint))
}

forge_predictors <- function(blueprint, new_data) {
  is_plain <- is.null(blueprint$scope) && is.null(blueprint$kinds) && is.null(blueprint$recipe) &&
    !is.list(blueprint$offset)
  if (is_plain && is_numeric_matrix(new_data)) {
    return(plain_matrix(new_data, "new_data"))
  }
  new_data <- as_frame(new_data, "new_data")
  x <- if (!is.null(blueprint$recipe)) {
    take_columns(bake(blueprint, new_data)$predictors, blueprint$labels)
  } else if (is.null(blueprint$labels)) {
    as.list(new_data)
  } else {
    if (!is.null(blueprint$scope)) take_columns(new_data, blueprint$scope$columns)
    compute_predictors(blueprint, new_data, blueprint$scope$env)
  }
  if (!is.null(blueprint$labels)) {
    return(conform_columns(x, blueprint$kinds))
  }
  # Numbers that stand where a factor did are its labels.
  for (at in which(blueprint$positions[seq_along(x)] %in% names(blueprint$kinds))) {
    x[[at]] <- as_factor(x[[at]])
  }
  as_columns(x)$values
}

forge_offset <- function(blueprint, data, offset) {
  if (is.null(blueprint$offset) && length(blueprint$formula_offsets) == 0 && rlang::quo_is_null(offset)) {
    return(NULL)
  }
  if (is.list(blueprint$offset) || !is.null(blueprint$scope) || !is.null(blueprint$recipe)) {
    data <- as_frame(data, "new_data")
  }
  given <- forge_argument(blueprint$offset, data, offset, "offset")
  if (is.null(blueprint$offset) && !is.null(given)) {
    fail("data", "the fit was given no `offset` argument, so it cannot take one now")
  }
  if (length(blueprint$formula_offsets) == 0) {
    return(given)
  }
  total_offset(c(lapply(blueprint$formula_offsets, evaluate, data, blueprint$scope$env), list(given)))
}

# `weights` or `offset` for other data: as given now, or else computed as it was in training.
forge_argument <- function(remembered, data, quosure, name) {
  value <- row_argument(quosure, data)$value
  if (is.null(value) && isTRUE(remembered)) {
    fail("data", "the fit was given `", name, "` as a vector, so it needs one for these rows too")
  }
  as_numbers(value %||% if (is.list(remembered)) recompute(remembered, data), name)
}
