# R's many kinds of column, as the numbers and factors that the runtime takes.

is_numeric_matrix <- function(x) {
  is.matrix(x) && (is.numeric(x) || is.logical(x))
}

plain_matrix <- function(x, name) {
  if (!is.object(x)) {
    return(x)
  }
  check_no_units(x, name)
  plain_numbers(x, name)
}

# Returns list(values, kinds): a flat list of columns, and the kinds of those that are not numbers.
as_columns <- function(columns) {
  odd <- .Call(wrap__odd_columns, columns)
  if (length(odd) == 0) {
    return(list(values = columns))
  }
  if (any(vapply(columns[odd], function(column) !is.null(dim(column)), NA))) {
    return(as_columns(do.call(c, unname(Map(split_column, columns, names(columns))))))
  }
  kinds <- vapply(columns[odd], kind_of, "")
  columns[odd] <- Map(convert_column, columns[odd], kinds, names(columns)[odd])
  list(values = columns, kinds = if (any(kinds != "number")) kinds[kinds != "number"])
}

# A matrix or data frame inside a column, such as poly() gives, becomes several columns.
split_column <- function(column, name) {
  if (length(dim(column)) > 2) fail("data", "column `", name, "` has more than two dimensions")
  if (length(dim(column)) < 2) {
    dim(column) <- NULL
    return(stats::setNames(list(column), name))
  }
  parts <- if (is.data.frame(column)) {
    as.list(column)
  } else {
    cells <- if (is.object(column) && !is.character(column)) plain_numbers(column, name) else unclass(column)
    lapply(seq_len(ncol(column)), function(at) as.vector(cells[, at]))
  }
  suffixes <- colnames(column)
  if (!all(nzchar(suffixes %||% "")) || anyDuplicated(suffixes)) suffixes <- seq_along(parts)
  stats::setNames(parts, if (length(parts) == 1) name else paste0(name, "_", suffixes))
}

kind_of <- function(column) {
  if (is.factor(column) || is.character(column)) return("factor")
  if (inherits(column, "Date")) return("date")
  if (inherits(column, "POSIXt")) return("date-time")
  if (inherits(column, "difftime")) return("duration")
  "number"
}

convert_column <- function(column, kind, name) {
  if (is.object(column)) load_methods(column, name)
  switch(kind,
    factor = for_runtime(if (is.factor(column)) column else as_factor(column)),
    number = if (is.logical(column) && !is.object(column)) column else plain_numbers(column, name),
    duration = as.double(column, units = "secs"),
    as.double(column)
  )
}

# New columns, made to mean what those of training did. `kinds` is from training.
conform_columns <- function(columns, kinds) {
  new <- as_columns(columns)
  if (identical(new$kinds, kinds)) {
    return(new$values)
  }
  for (name in intersect(c(names(kinds), names(new$kinds)), names(new$values))) {
    column <- new$values[[name]]
    was <- if (name %in% names(kinds)) kinds[[name]] else "number"
    is <- if (name %in% names(new$kinds)) new$kinds[[name]] else "number"
    if (was == is) next
    if (was == "factor" && is == "number") {
      # The runtime would take numbers for codes, and they are labels.
      new$values[[name]] <- as_factor(column)
    } else if (all(is.na(column))) {
      new$values[[name]] <- rep(NA_real_, length(column))
    } else {
      fail("data", "column `", name, "` is a ", is, ", but was a ", was, " in training")
    }
  }
  new$values
}

# The outcome as a list of columns. A logical is two classes, unless the family is for numbers.
outcome_columns <- function(columns, family) {
  if (any(vapply(columns, inherits, NA, "Surv"))) {
    fail("data", "the outcome is censored, and no family fits that")
  }
  has_classes <- is.null(family) || any(family %in% c("binomial", "multinomial"))
  if (length(columns) == 1 && is.logical(columns[[1]]) && NCOL(columns[[1]]) == 1 && has_classes) {
    columns[[1]] <- factor(columns[[1]], levels = c(FALSE, TRUE))
  }
  outcome <- as_columns(columns)
  times <- outcome$kinds[outcome$kinds != "factor"]
  if (length(times) > 0) {
    fail("data", "the outcome `", names(times)[1], "` is a ", times[1], ": make it a number first")
  }
  outcome$values
}

# Strings are taken for classes, unless they are more likely numbers or labels of the rows.
check_string_outcomes <- function(columns) {
  for (name in names(columns)[vapply(columns, is.character, NA)]) {
    strings <- columns[[name]][!is.na(columns[[name]])]
    distinct <- unique(strings)
    problem <- if (length(distinct) > 0 && !anyNA(suppressWarnings(as.double(distinct)))) {
      "holds numbers as strings"
    } else if (length(distinct) > max(20, length(strings) / 2)) {
      paste("has", counted(length(distinct), "different string"), "in", counted(length(strings), "row"))
    }
    if (!is.null(problem)) {
      fail(
        "data", "the outcome `", name, "` ", problem,
        ": use as.numeric() to fit numbers, or factor() to fit classes"
      )
    }
  }
}

# The names of the columns that are predictors unless they are `reserved`. A map's geometry never is.
predictor_columns <- function(data, reserved) {
  classed <- .subset(data, classed_columns(data))
  names(data)[!names(data) %in% c(reserved, names(classed)[vapply(classed, inherits, NA, "sfc")])]
}

# The named columns of a data frame as a plain list, with no copy.
take_columns <- function(data, wanted) {
  names <- attr(data, "names")
  at <- if (identical(wanted, names)) seq_along(names) else match(wanted, names)
  if (anyNA(at)) fail("data", "the data has no column ", quoted(wanted[is.na(at)]))
  if (anyDuplicated.default(names)) {
    repeated <- intersect(names[duplicated(names)], wanted)
    if (length(repeated) > 0) fail("data", "two columns are named ", quoted(repeated[1]))
  }
  .subset(data, at)
}

as_frame <- function(data, name) {
  if (is.matrix(data)) {
    return(as.data.frame(if (is.character(data)) data else plain_matrix(data, name)))
  }
  if (!is.data.frame(data)) {
    fail("data", "`", name, "` must be a data frame or a matrix, not a ", class(data)[1])
  }
  data
}

# Columns of one length as a tibble.
new_table <- function(columns, rows = length(columns[[1]])) {
  # The namespace brings the methods. new_tibble()'s checks would take longer than predicting a row.
  if (!isNamespaceLoaded("tibble")) loadNamespace("tibble")
  attributes(columns) <- list(
    names = as.character(names(columns)), row.names = .set_row_names(as.integer(rows)),
    class = c("tbl_df", "tbl", "data.frame")
  )
  columns
}

# Numbers that are stored column by column, as a tibble.
table_of <- function(numbers, names) {
  rows <- length(numbers) / length(names)
  columns <- if (length(names) == 1) {
    list(numbers)
  } else {
    lapply(seq_along(names) - 1, function(before) numbers[seq.int(before * rows + 1, length.out = rows)])
  }
  names(columns) <- names
  new_table(columns)
}
