# A row's prediction must not depend on the rows beside it. So what a term learns from the training
# rows is written into it, and a term that still reads other rows is refused.

# Returns the expression with each summary of the rows, such as mean(x), replaced by its value.
# `columns` are its variables that have a value for each row.
fix_summaries <- function(expr, columns, env, is_whole = TRUE) {
  opaque <- c("function", "~", "quote", "$", "@", "length", "nrow", "NROW")
  if (!is.call(expr) || rlang::is_call(expr, opaque) || !any(variables_in(expr) %in% names(columns))) {
    return(expr)
  }
  # Any warning or error comes again when the term is computed.
  value <- tryCatch(suppressWarnings(evaluate(expr, columns, env)), error = function(cause) NULL)
  if (is.null(value)) {
    return(expr)
  }
  if (is.atomic(value) && NROW(value) != NROW(columns[[1]])) {
    return(value)
  }
  expr <- with_learnt_arguments(expr, value, columns, env, is_whole)
  for (at in seq_along(expr)[-1]) {
    if (is.call(expr[[at]])) expr[[at]] <- fix_summaries(expr[[at]], columns, env, FALSE)
  }
  expr
}

# As makepredictcall(), which serves poly(), scale() and splines, and also for ave() and factor().
with_learnt_arguments <- function(expr, value, columns, env, is_whole) {
  if (rlang::is_call(expr, "ave", ns = c("", "stats"))) {
    groups <- match.call(stats::ave, expr, expand.dots = FALSE)$...
    key <- as.call(c(quote(paste), unname(groups), sep = "\r"))
    keys <- evaluate(key, columns, env)
    is_first <- !duplicated(keys)
    if (length(groups) > 0) expr <- call("[", value[is_first], call("match", key, keys[is_first]))
    return(expr)
  }
  if (rlang::is_call(expr, c("factor", "as.factor"), ns = c("", "base"))) {
    full <- match.call(factor, expr)
    # A whole term is matched by its labels, and its new levels get their warning.
    if (is.null(full$levels) && !(is_whole && is.null(full$labels))) {
      full[[1]] <- quote(factor)
      full$levels <- levels(factor(evaluate(full$x, columns, env)))
      return(full)
    }
  }
  expr <- stats::makepredictcall(value, expr)
  # On one row, poly(x, z) would take z for the degree.
  has_several <- rlang::is_call(expr, "poly") && is.list(expr$coefs[[1]])
  if (has_several && NCOL(evaluate(expr[[2]], columns, env)) == 1) {
    expr[[1]] <- quote(stats::polym)
  }
  expr
}

# The variables of an expression that have a value for each of the `rows`, in the data or outside it.
row_variables <- function(expr, data, env, rows) {
  find <- function(name) .subset2(data, name) %||% tryCatch(get0(name, env), error = function(cause) NULL)
  values <- lapply(rlang::set_names(as.character(variables_in(expr))), find)
  Filter(function(value) !is.function(value) && NROW(value) == rows, values)
}

# Returns the expression as it is to be computed on any rows, or fails.
as_row_wise <- function(expr, data, env, rows) {
  columns <- row_variables(expr, data, env, rows)
  if (!is.call(expr) || length(columns) == 0) {
    return(expr)
  }
  whole <- suppressWarnings(evaluate(expr, columns, env))
  fixed <- fix_summaries(expr, columns, env)
  compute <- function(picked) evaluate(fixed, lapply(columns, pick_rows, picked), env)
  if (NROW(whole) == rows && !is_row_wise(compute, whole, columns)) {
    fail(
      "data", "`", label_of(expr), "` reads other rows, so a prediction would depend on the rows beside it: ",
      "compute it beforehand, as a column of the data"
    )
  }
  fixed
}

pick_rows <- function(values, rows) {
  if (length(dim(values)) == 2) values[rows, , drop = FALSE] else values[rows]
}

probed_rows <- 1000

# Whether `compute(rows)` gives those rows of `whole`: for single rows, and for many in another order.
is_row_wise <- function(compute, whole, columns) {
  count <- NROW(whole)
  spread <- unique(round(seq(1, count, length.out = min(probed_rows, ceiling(count / 2)))))
  incomplete <- incomplete_rows(columns)
  singles <- utils::head(unique(c(1, ceiling(count / 2), count, incomplete)), 6)
  agrees <- function(rows) {
    tryCatch(
      same_values(suppressMessages(suppressWarnings(compute(rows))), pick_rows(whole, rows)),
      error = function(cause) FALSE
    )
  }
  keeping_seed(all(vapply(c(list(rev(union(spread, incomplete))), singles), agrees, NA)))
}

# The first row in which each column is missing.
incomplete_rows <- function(columns) {
  first_missing <- function(column) (which(is.na(column))[1] - 1) %% NROW(column) + 1
  vapply(Filter(function(column) is.atomic(column) && anyNA(column), columns), first_missing, 0)
}

same_values <- function(one, other) {
  if (is.data.frame(one)) {
    return(identical(names(one), names(other)) && all(mapply(same_values, one, other)))
  }
  plain <- function(values) {
    if (is.factor(values)) {
      as.character(values)
    } else {
      as.vector(unclass(if (is.list(values)) format(values) else values))
    }
  }
  one <- plain(one)
  other <- plain(other)
  if (!is.double(one) || !is.double(other)) {
    return(identical(as.character(one), as.character(other)))
  }
  size <- max(0, abs(other[is.finite(other)]))
  identical(is.na(one), is.na(other)) && all(one == other | abs(one - other) <= 1e-8 * size, na.rm = TRUE)
}

# Leaves R's generator as it was, so that a check does not change the fit that set.seed() gives.
keeping_seed <- function(code) {
  seed <- globalenv()$.Random.seed
  if (!is.null(seed)) on.exit(assign(".Random.seed", seed, globalenv())) # nolint: object_name_linter.
  code
}
