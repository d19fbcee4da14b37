# From the user's data and options to a job. Each mold_*() returns list(blueprint, x, y), and perhaps
# `offsets` and `weights`. A blueprint holds what forge_rows() needs to treat new data alike:
#   labels: the predictors, before a matrix column is split; NULL to match by position
#   positions: what the runtime calls the predictors that are matched by position
#   computed, formula_offsets, scope: a formula's transformed terms and offsets, and what they refer to
#   outcomes, outcome_scope: a formula's left side, and what it refers to
#   written: a formula's left side and offsets, before their summaries of the rows were fixed
#   recipe: hardhat's blueprint
#   outcome_seen_by: the term or step that made predictors from the outcome
#   scales: the units and levels that new columns are brought to
#   classes: the outcome's, as the user spelt them
#   call: for update()
#   kinds: the predictors that are not numbers
#   offset, weights: how to get these arguments from data, or TRUE if they were vectors
#   order_marks: what tells the training rows from the same rows in another order
#   ordered: whether the outcome is an ordered factor

as_job <- function(x, ...) {
  UseMethod("as_job", x_or_formula(x, ...))
}

# A formula that is passed by name need not come first.
x_or_formula <- function(x, ..., formula = NULL) {
  if (missing(x)) formula %||% fail("data", "`x` or `formula` must be given") else x
}

#' @export
as_job.default <- function(x, ...) {
  hint <- if (is.character(x) || is.list(x)) ". For sequences, use text_corpus() or sequence_pairs()"
  fail("data", "`x` must be a formula, a data frame, a matrix or a recipe, not a ", class(x)[1], hint)
}

#' @export
as_job.formula <- function(formula, data = NULL, ...) {
  data <- as_frame(data %||% data.frame(), "data")
  new_job(function(reserved) mold_formula(formula, data, reserved), data, ...)
}

#' @export
as_job.data.frame <- function(x, y, ...) {
  if (missing(y)) fail("data", "`y`, the outcome, must be given")
  new_job(function(reserved) mold_xy(x, y, reserved), x, ...)
}

#' @export
as_job.matrix <- function(x, y, ...) {
  if (!is_numeric_matrix(x)) {
    fail("data", "`x` is a ", typeof(x), " matrix: use a numeric one, or a data frame")
  }
  as_job.data.frame(x, y, ...)
}

#' @export
as_job.recipe <- function(x, data, ...) {
  if (missing(data)) fail("data", "`data` must be given with a recipe")
  data <- as_frame(data, "data")
  new_job(function(reserved) mold_recipe(x, data, reserved), data, ...)
}

mold_xy <- function(x, y, reserved) {
  if (is.matrix(x)) {
    x <- plain_matrix(x, "x")
    labels <- if (all(nzchar(colnames(x)))) colnames(x)
  } else {
    labels <- predictor_columns(x, reserved)
    x <- take_columns(x, labels)
  }
  list(blueprint = list(labels = labels), x = x, y = outcome_list(y))
}

outcome_list <- function(y) {
  if (!is.data.frame(y) && (is.null(y) || !is.atomic(y))) {
    fail("data", "`y` must be a vector, a matrix or a data frame, not a ", class(y)[1])
  }
  has_names <- !is.null(colnames(y)) && all(nzchar(colnames(y)))
  if (has_names && !inherits(y, "Surv")) as.list(as_frame(y, "y")) else list(y = y)
}

mold_recipe <- function(recipe, data, reserved) {
  # hardhat warns of a new level and makes it missing, unless a step is there to take it.
  takes_novel <- any(vapply(recipe$steps, inherits, NA, c("step_novel", "step_other")))
  plan <- hardhat::default_recipe_blueprint(allow_novel_levels = takes_novel)
  data <- for_recipe(data)
  molded <- as_recipe_error(hardhat::mold(recipe, data, blueprint = plan))
  if (ncol(molded$outcomes) == 0) fail("data", "the recipe has no outcome")
  # A recipe makes factors of strings.
  classes <- names(molded$outcomes)[vapply(molded$outcomes, is.factor, NA)]
  check_string_outcomes(.subset(data, intersect(classes, names(data))))
  labels <- predictor_columns(molded$predictors, reserved)
  plan <- molded$blueprint
  check_row_order(list(recipe = plan), FALSE)
  seen_by <- keeping_seed(check_steps(recipe, plan$recipe, data))
  columns <- unique(c(names(data), plan$recipe$last_term_info$variable))
  plan$recipe$steps <- shed_environments(plan$recipe$steps, columns)
  list(
    blueprint = list(labels = labels, recipe = plan, outcome_seen_by = seen_by),
    x = take_columns(molded$predictors, labels),
    y = as.list(molded$outcomes),
    weights = molded$extras$roles$case_weights[[1]]
  )
}

# A recipe's selectors and formulas each hold the environment in which they were written.
shed_environments <- function(object, columns) {
  if (inherits(object, "formula") && !is.null(environment(object))) {
    sides <- as.list(unclass(object))[-1]
    attr(object, ".Environment") <- capture(sides, environment(object), columns, -1)$env # nolint
  } else if (is.list(object) && !is.data.frame(object) && !isS4(object)) {
    kept <- attributes(object)
    object <- lapply(unclass(object), shed_environments, columns)
    attributes(object) <- kept
  }
  object
}

# `.mold` takes the columns that have another role. The dots keep these names from matching options.
new_job <- function(.mold, .data, ..., weights = NULL, offset = NULL, resample = NULL,
                    family = NULL, new_data = NULL, control = NULL, .outcome_seen_by = NULL) {
  options <- learning_options(...)
  options$family <- family_name(family)
  options$control <- settle_control(control)
  marked <- case_weight_columns(.data)
  weights <- row_argument(rlang::enquo(weights), .data)
  offset <- row_argument(rlang::enquo(offset), .data)
  if (!is.null(offset$recipe)) {
    offset$recipe$expr <- as_row_wise(offset$recipe$expr, .data, offset$recipe$env, nrow(.data))
  }
  if (!is.null(resample)) check_class(resample, "netbag_resample", "a resample_*() function")
  groups <- if (rlang::is_quosure(resample$groups)) row_argument(resample$groups, .data)
  if (identical(resample$type, "groups")) resample$groups <- group_numbers(groups$value)
  options$resample <- resample

  molded <- .mold(c(marked, weights$column, offset$column, groups$column))
  blueprint <- molded$blueprint
  blueprint$outcome_seen_by <- blueprint$outcome_seen_by %||% .outcome_seen_by
  check_string_outcomes(molded$y)
  check_row_order(blueprint, !is.null(weights$value %||% offset$value %||% groups$value))
  if (is.null(weights$value)) weights <- marked_weights(molded, .data, marked)
  x <- if (is.matrix(molded$x)) list(values = molded$x) else as_columns(molded$x)
  if (!is.matrix(molded$x) && length(x$values) == 0) fail("data", "there are no predictors")
  blueprint$kinds <- x$kinds
  blueprint$order_marks <- order_marks(x$values)
  blueprint$ordered <- is.ordered(molded$y[[1]])
  blueprint$weights <- if (!is.null(weights$value)) weights$recipe %||% TRUE
  blueprint$offset <- if (!is.null(offset$value)) offset$recipe %||% TRUE
  if (is.data.frame(.data)) {
    blueprint$scales <- column_scales(.data, source_columns(blueprint), blueprint$scope$columns)
  }
  y <- outcome_columns(molded$y, options$family)
  blueprint$classes <- if (is.character(molded$y[[1]])) {
    levels(as_factor(molded$y[[1]]))
  } else {
    levels(molded$y[[1]])
  }
  data <- list(
    x = x$values,
    y = y,
    weights = as_numbers(weights$value, "weights"),
    offset = total_offset(c(molded$offsets, list(offset$value)))
  )
  rows <- if (!is.null(new_data)) forge_rows(blueprint, new_data)
  list(data = data, rows = rows, options = options, blueprint = blueprint, control = control)
}

# The columns of the user's data that predictions are made from.
source_columns <- function(blueprint) {
  offset_columns <- if (is.list(blueprint$offset)) blueprint$offset$columns
  c(blueprint$labels, blueprint$scope$columns, names(blueprint$recipe$ptypes$predictors), offset_columns)
}

case_weight_columns <- function(data) {
  if (!is.data.frame(data)) {
    return(NULL)
  }
  classed <- .subset(data, classed_columns(data))
  names(classed)[vapply(classed, inherits, NA, "hardhat_case_weights")]
}

# The weights in a column of hardhat's case weights.
marked_weights <- function(molded, data, marked) {
  if (length(marked) > 1) {
    fail("data", "the data has the case weights ", quoted(marked), ": choose one with `weights`")
  }
  if (length(marked) == 1) {
    weights <- row_argument(rlang::new_quosure(as.symbol(marked), baseenv()), data)
    # A recipe's steps may have dropped or added rows.
    list(value = molded$weights %||% weights$value, recipe = weights$recipe)
  }
}

total_offset <- function(offsets) {
  offsets <- lapply(offsets[!vapply(offsets, is.null, NA)], as_numbers, "offset")
  if (length(unique(lengths(offsets))) > 1) fail("data", "the offsets differ in length")
  Reduce(`+`, offsets)
}

# A family's name, from a string or from what glm() takes.
family_name <- function(family) {
  if (is.function(family)) family <- family()
  if (!inherits(family, "family")) {
    return(family)
  }
  links <- c(gaussian = "identity", binomial = "logit", poisson = "log", gamma = "log")
  name <- tolower(family$family)
  if (!identical(unname(links[name]), family$link)) {
    fail(
      "option", "`family` cannot be ", family$family, " with the ", family$link,
      " link; there are ", paste0(names(links), " (", links, ")", collapse = ", ")
    )
  }
  name
}
