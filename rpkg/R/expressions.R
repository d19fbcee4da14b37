# Users' expressions, kept so that they can run on new data without the caller's whole environment.

# As all.vars(), but `d$x` uses only `d`, and `pkg::name` nothing.
variables_in <- function(expr) {
  if (!is.call(expr)) {
    return(if (is.symbol(expr)) setdiff(as.character(expr), ""))
  }
  arguments <- as.list(expr)[-1]
  if (rlang::is_call(expr, c("$", "@"))) arguments <- arguments[1]
  if (rlang::is_call(expr, c("::", ":::"))) arguments <- NULL
  unique(unlist(lapply(arguments, variables_in)))
}

# The environments from `env` up to the first that belongs to a package.
user_environments <- function(env) {
  if (identical(env, globalenv())) {
    return(list(env))
  }
  if (identical(env, emptyenv()) || identical(env, topenv(env))) {
    return(list())
  }
  c(list(env), user_environments(parent.env(env)))
}

# Returns list(env, columns, outside). `env` holds only the user's constants and functions that the
# expressions name. `columns` are the variables that new data must have: those in `names`, and those
# `outside` the data that have a value for each of the `rows`.
capture <- function(exprs, env, names, rows) {
  whole <- as.call(c(quote(list), unname(exprs)))
  variables <- as.character(variables_in(whole))
  functions <- setdiff(all.names(whole), all.vars(whole))
  found <- list()
  for (home in rev(user_environments(env))) {
    held <- intersect(c(setdiff(variables, names), functions), names(home))
    held <- held[!vapply(held, is_absent, NA, home)]
    values <- mget(held, home)
    usable <- held %in% variables | vapply(values, is.function, NA)
    found[held[usable]] <- values[usable]
  }
  outside <- names(found)[vapply(found, function(value) !is.function(value) && NROW(value) == rows, NA)]
  found <- lapply(found[setdiff(names(found), outside)], without_baggage, rlang::env(copies = list()))
  list(
    env = if (length(found) > 0) list2env(found, parent = topenv(env)) else topenv(env),
    columns = c(intersect(variables, names), outside),
    outside = outside
  )
}

# A function without its source text, and with only what it uses of the environment where it was made.
# `done` holds the copies so far, since functions may call each other.
without_baggage <- function(value, done) {
  if (is.list(value) && !is.object(value)) {
    value[] <- lapply(value, without_baggage, done)
  }
  if (typeof(value) != "closure" || length(user_environments(environment(value))) == 0) {
    return(value)
  }
  for (copy in done$copies) if (identical(copy$of, value)) return(copy$is)
  used <- free_names(value)
  # These reach variables by ways that no reading of the code can follow.
  if (any(used %in% c("...", "get", "get0", "mget", "eval", "exists", "environment", "parent.env", "<<-"))) {
    return(value)
  }
  copy <- utils::removeSource(value)
  environment(copy) <- new.env(parent = topenv(environment(value)))
  done$copies <- c(done$copies, list(list(of = value, is = copy)))
  for (home in rev(user_environments(environment(value)))) {
    held <- intersect(used, names(home))
    held <- held[!vapply(held, is_absent, NA, home)]
    list2env(lapply(mget(held, home), without_baggage, done), environment(copy))
  }
  copy
}

# The names that a function may read before it has given them a value. A string may be one, as in do.call().
free_names <- function(closure) {
  names_in <- function(code) {
    if (rlang::is_call(code, c("$", "@"))) code <- code[[2]]
    if (is.call(code) || is.pairlist(code)) return(unlist(lapply(as.list(code), names_in)))
    if (is.symbol(code) || is.character(code)) as.character(code)
  }
  bound <- names(formals(closure))
  free <- setdiff(names_in(formals(closure)), bound)
  for (line in if (rlang::is_call(body(closure), "{")) as.list(body(closure))[-1] else list(body(closure))) {
    binds <- rlang::is_call(line, c("<-", "=")) && is.symbol(line[[2]])
    code <- if (binds) line[[3]] else line
    # A call looks past a variable of the same name that is no function.
    free <- c(free, setdiff(names_in(code), bound), setdiff(all.names(code), all.vars(code)))
    if (binds) bound <- c(bound, as.character(line[[2]]))
  }
  free
}

# Whether a name is an argument that was not given and has no default.
is_absent <- function(name, env) {
  identical(eval(call("substitute", as.symbol(name), env)), quote(expr = )) # nolint
}

evaluate <- function(expr, data, env) {
  as_data_error(
    eval(expr, readable_variables(expr, data, env), env),
    paste0("could not compute `", rlang::as_label(expr), "`")
  )
}

# The data, with the variables of an expression made safe to compute on. Many functions read an
# integer64's bits as a double, so it becomes one first.
readable_variables <- function(expr, data, env) {
  for (name in variables_in(expr)) {
    value <- .subset2(data, name) %||% tryCatch(get0(name, env), error = function(cause) NULL)
    if (inherits(value, names(class_packages)) || isS4(value)) {
      data <- as.list(data)
      data[[name]] <- if (inherits(value, "integer64")) {
        plain_numbers(value, name)
      } else {
        with_methods(value, name)
      }
    }
  }
  data
}

# An argument such as `weights`: a vector, a column's name, or an expression in the data's columns.
# Returns list(value, column, recipe), where `column` is set if the argument just names one, and
# `recipe` if other data can give the value again.
row_argument <- function(quosure, data) {
  if (rlang::quo_is_null(quosure)) {
    return(NULL)
  }
  columns <- if (is.data.frame(data)) data
  expr <- rlang::quo_get_expr(quosure)
  variables <- if (is.symbol(expr)) {
    columns
  } else {
    readable_variables(expr, columns, rlang::quo_get_env(quosure))
  }
  value <- as_data_error(
    rlang::eval_tidy(quosure, variables),
    paste0("could not compute `", rlang::as_label(quosure), "`")
  )
  if (rlang::is_string(value)) {
    if (is.null(columns)) fail("data", "`", value, "` can name a column only in a data frame")
    expr <- as.symbol(value)
    value <- take_columns(columns, value)[[1]]
  }
  if (!any(variables_in(expr) %in% names(columns))) {
    return(list(value = value))
  }
  captured <- capture(list(expr), rlang::quo_get_env(quosure), names(columns), nrow(columns))
  list(
    value = value,
    column = if (is.symbol(expr)) as.character(expr),
    recipe = if (length(captured$outside) == 0) c(list(expr = expr), captured)
  )
}

recompute <- function(recipe, data) {
  evaluate(recipe$expr, take_columns(data, recipe$columns), recipe$env)
}

as_numbers <- function(values, name) {
  if (is.null(values)) {
    return(NULL)
  }
  if (is.factor(values) || !(is.numeric(unclass(values)) || is.logical(values))) {
    fail("data", "`", name, "` must be numeric, not a ", class(values)[1])
  }
  as.vector(plain_numbers(values, name))
}
