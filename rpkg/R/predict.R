#' Predict from an ensemble
#'
#' Members are averaged on the scale of the response. There is one row of results for each row of
#' `new_data`.
#'
#' @param object A fit from [netbag()].
#' @param new_data A data frame or matrix. Columns are matched by name, or by position where there
#'   are no names. A factor level that training lacked is treated as missing, with a warning.
#'   Without `new_data`, a fit with `keep = "predictions"` answers for the rows that it was given,
#'   and any other fit answers for its training rows, out of bag.
#' @param newdata Another name for `new_data`.
#' @param type What to give. The default is `"numeric"`, or `"class"` for classes.
#'
#'   | Type | Result |
#'   |---|---|
#'   | `"numeric"` | `.pred` |
#'   | `"class"` | `.pred_class` |
#'   | `"prob"` | `.pred_<class>` for each class |
#'   | `"response"` | As `"numeric"`, or for classes, as `"prob"` |
#'   | `"pred_int"` | `.pred_lower`, `.pred_upper`: a conformal interval for a new outcome |
#'   | `"conf_int"` | `.pred_lower`, `.pred_upper`: an interval for the mean, or each probability |
#'   | `"quantile"` | `.pred_quantile`, a [hardhat::quantile_pred()] column |
#'   | `"density"` | `.pred`, `.sd` |
#'   | `"embedding"` | `.embedding_1`, ...: one member's last hidden layer |
#'   | `"terms"`, `"states"`, `"coefficients"` | A column for each group of a hemisphere network |
#'   | `"members"` | A rows x members matrix |
#'
#'   With several outcomes, each column's name ends in its outcome's. `"members"` gives the second
#'   level's probability for two classes, and a rows x members x classes (or outcomes) array for
#'   more.
#' @param level The coverage of an interval.
#' @param ... Must be empty.
#' @param quantile_levels The levels for `"quantile"`. The quantile family has only those that it
#'   fitted. Other families get any from their out-of-bag residuals.
#' @param member Whose `"embedding"` to give.
#' @param across For terms, states and coefficients: their `"mean"` across members, a `"band"`, or
#'   all `"members"`. A band has `<group>_lower` and `<group>_upper`, and by member each group's
#'   column is a rows x members matrix.
#' @param offset The new rows' offset, if the fit's `offset` was a vector.
#' @param control How to run: see [netbag_control()].
#' @return A tibble, or for `"members"` a matrix or an array.
#' @examples
#' set.seed(1)
#' fit <- netbag(mpg ~ wt + hp, data = mtcars[-(1:3), ], times = 20)
#' predict(fit, mtcars[1:3, ])
#' predict(fit, mtcars[1:3, ], type = "pred_int", level = 0.8)
#' predict(fit, mtcars[1:3, ], type = "quantile", quantile_levels = c(0.1, 0.5, 0.9))
#' predict(fit, mtcars[1:3, ], type = "members")[, 1:4]
#' @export
predict.netbag <- function(object, new_data, type = NULL, level = NULL, ..., quantile_levels = NULL,
                           member = NULL, across = NULL, offset = NULL, control = NULL, newdata) {
  check_no_dots(...)
  if (!missing(newdata)) {
    if (!missing(new_data)) fail("argument", "give `new_data` or `newdata`, not both")
    new_data <- newdata
  }
  type <- type %||% if (is.null(object$about$classes)) "numeric" else "class"
  if (is.numeric(quantile_levels)) quantile_levels <- sort(unique(quantile_levels), na.last = TRUE)
  query <- list(
    type = type, level = level, quantile_levels = quantile_levels, member = member, across = across
  )
  offset <- rlang::enquo(offset)
  if (missing(new_data) && !rlang::quo_is_null(offset)) {
    fail("argument", "`offset` has no effect without `new_data`")
  }
  rows <- if (!missing(new_data)) forge_rows(object$blueprint, new_data, offset)
  answer <- ask(object, query, rows, kept = object$about$keep == "predictions", control)
  spruce(answer, object)
}

# Returns list(numbers, query, columns, quantile_levels), with the numbers column by column. Without `rows`
# they are for the rows given at fit time if `kept`, and otherwise out of bag.
ask <- function(fit, query, rows = NULL, kept = FALSE, control = NULL) {
  control <- settle_control(control)
  arguments <- list(
    model = model_of(fit), query = c(query, list(prepared = TRUE, control = control)), rows = rows,
    kept = kept
  )
  reply <- runtime("predict", arguments, await_with(control))
  for (warning in reply$value$warnings) caution("new_level", warning)
  if (fit$about$interrupted) {
    caution("interrupted", "This fit was cut short at ", counted(fit$about$members, "member"), ".")
  }
  answer <- list(numbers = reply$payload, query = query)
  answer <- c(answer, reply$value[c("columns", "quantile_levels")])
  class(answer) <- paste0("netbag_answer_", query$type)
  answer
}

# Gives an answer the shape that its type has in R.
spruce <- function(answer, fit) {
  UseMethod("spruce")
}

#' @export
spruce.default <- function(answer, fit) {
  table_of(answer$numbers, answer$columns)
}

#' @export
spruce.netbag_answer_class <- function(answer, fit) {
  new_table(list(.pred_class = as_classes(answer$numbers, fit)))
}

# The runtime's codes count from 0.
as_classes <- function(codes, fit) {
  class <- c(if (isTRUE(fit$blueprint$ordered)) "ordered", "factor")
  structure(as.integer(codes) + 1L, levels = classes_of(fit), class = class)
}

#' @export
spruce.netbag_answer_members <- function(answer, fit) {
  members <- fit$about$members
  layers <- fit$about$classes %||% fit$about$outcomes
  rows <- length(answer$numbers) / length(answer$columns)
  if (length(layers) == 1) {
    return(matrix(answer$numbers, rows, members))
  }
  if (length(fit$about$classes) == 2) {
    return(matrix(answer$numbers[rows * members + seq_len(rows * members)], rows, members))
  }
  array(answer$numbers, c(rows, members, length(layers)), list(NULL, NULL, layers))
}

#' @export
spruce.netbag_answer_quantile <- function(answer, fit) {
  rlang::check_installed("hardhat", "to predict quantiles.", version = "1.4.1")
  outcomes <- fit$about$outcomes
  count <- length(answer$quantile_levels)
  numbers <- matrix(answer$numbers, ncol = length(answer$columns))
  columns <- lapply(seq_along(outcomes) - 1, function(before) {
    hardhat::quantile_pred(numbers[, before * count + seq_len(count), drop = FALSE], answer$quantile_levels)
  })
  names(columns) <- paste0(".pred_quantile", if (length(outcomes) > 1) paste0("_", outcomes))
  new_table(columns, nrow(numbers))
}
