# Columns that have a class. Their storage may not be what they stand for, so they are read through
# their own methods, or refused.

# Classes that add nothing to the meaning of the numbers.
as_stored <- c(
  "AsIs", "ts", "mts", "zoo", "zooreg", "table", "xtabs", "array", "labelled", "units",
  "hardhat_case_weights", "hardhat_importance_weights", "hardhat_frequency_weights", "vctrs_vctr"
)

# A column from readRDS() can arrive before the package that has its methods.
class_packages <- c(integer64 = "bit64", haven_labelled = "haven", units = "units")

load_methods <- function(column, name) {
  packages <- c(class_packages[names(class_packages) %in% class(column)], attr(class(column), "package"))
  for (package in setdiff(packages, ".GlobalEnv")) {
    if (!requireNamespace(package, quietly = TRUE)) {
      fail(
        "data", "`", name, "` is of class ", class(column)[1], ": install the package ", package,
        " to read it"
      )
    }
  }
}

has_numbers <- function(column) {
  classes <- oldClass(column)
  has_method <- function(class, generic) !is.null(utils::getS3method(generic, class, optional = TRUE))
  is_stored <- is.numeric(unclass(column)) || is.logical(unclass(column))
  extends_numbers <- isS4(column) || any(classes %in% c("numeric", "integer", "matrix"))
  (is_stored && (all(classes %in% as_stored) || extends_numbers)) ||
    any(vapply(classes, has_method, NA, "as.double"), vapply(classes, has_method, NA, "as.numeric"))
}

# A vector or matrix as plain doubles of the same shape, missing wherever is.na() says so.
plain_numbers <- function(column, name) {
  load_methods(column, name)
  if (!has_numbers(column)) {
    class <- setdiff(c(oldClass(column), NA_character_), "AsIs")[1]
    fail(
      "data", "`", name, "` is of ",
      if (is.na(class)) paste("type", typeof(column)) else paste("class", class),
      ", and must hold numbers, logicals, factors, strings or dates"
    )
  }
  numbers <- if (all(oldClass(column) %in% as_stored)) {
    as.double(unclass(column))
  } else {
    missing <- as.vector(is.na(column))
    replace(
      as_data_error(as.double(column), paste0("`", name, "` could not be read as numbers")), missing, NA
    )
  }
  structure(numbers, dim = dim(column), dimnames = if (is.matrix(column)) dimnames(column))
}

# A column as terms and recipes should meet it: with its methods, and with NA for the codes that it
# calls missing.
with_methods <- function(column, name) {
  load_methods(column, name)
  if (inherits(column, "haven_labelled_spss")) column[is.na(column)] <- NA
  column
}

# Only the columns of a fit's data frame have their units remembered.
check_no_units <- function(numbers, name) {
  if (inherits(numbers, "units")) {
    fail("data", "`", name, "` has units: give plain numbers, with units::drop_units()")
  }
}

classed_columns <- function(data) {
  odd <- .Call(wrap__odd_columns, data)
  odd[vapply(.subset(data, odd), is.object, NA)]
}

# What it takes for new columns to mean the same as these: by name, the `units` of those that have
# them, and the `levels` of the factors among `coded`, whose codes a term may read.
column_scales <- function(data, used, coded) {
  columns <- .subset(data, classed_columns(data))
  columns <- columns[names(columns) %in% used]
  has_units <- vapply(columns, inherits, NA, c("units", "difftime"))
  is_coded <- vapply(columns, is.factor, NA) & names(columns) %in% coded
  list(units = lapply(columns[has_units], attr, "units"), levels = lapply(columns[is_coded], levels))
}

# New data with the units and the order of levels of training. `scales` is from column_scales().
on_training_scales <- function(data, scales, used) {
  classed <- names(data)[classed_columns(data)]
  for (name in union(intersect(names(scales$units), names(data)), intersect(classed, used))) {
    if (!is.null(scales$units[[name]]) || inherits(data[[name]], "units")) {
      data[[name]] <- in_units(data[[name]], scales$units[[name]], name)
    }
  }
  for (name in intersect(names(scales$levels), names(data))) {
    data[[name]] <- with_levels(data[[name]], scales$levels[[name]])
  }
  data
}

in_units <- function(column, units, name) {
  load_methods(column, name)
  if (all(is.na(column))) {
    return(column)
  }
  had <- if (is.null(units)) "had no units" else paste("was in", as.character(units))
  if (is.null(units) || !inherits(column, if (is.character(units)) "difftime" else "units")) {
    fail("data", "column `", name, "` ", had, " in training, and must be given in the same way")
  }
  as_data_error(
    `units<-`(column, value = units),
    paste0("column `", name, "` ", had, " in training, and cannot be converted to that")
  )
}

# Levels that training lacked come last.
with_levels <- function(column, levels) {
  labels <- as.character(column)
  if (is.numeric(column)) {
    labels <- levels[match(column, suppressWarnings(as.double(levels)), incomparables = NA)] %|% labels
  }
  labels <- levels[match(as_bytes(labels), as_bytes(levels))] %|% labels
  factor(labels, union(levels, labels[!is.na(labels)]), ordered = is.ordered(column))
}
