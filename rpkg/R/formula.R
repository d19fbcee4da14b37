# Formulas, without terms() and model.matrix() for the whole of them: their cost grows with the
# square of the columns, and the runtime encodes factors itself.

# The parts that `+` and `-` join, from left to right, with whether each is added.
summands <- function(expr) {
  parts <- signs <- list()
  count <- 0
  while (is.call(expr) && is.symbol(sign <- expr[[1]]) && (sign == "+" || sign == "-")) {
    count <- count + 1
    parts[[count]] <- expr[[length(expr)]]
    signs[[count]] <- sign
    expr <- if (length(expr) == 3) expr[[2]] else 0
  }
  list(parts = rev(c(parts, list(expr))), added = rev(c(vapply(signs, as.character, "") == "+", TRUE)))
}

label_of <- function(expr) {
  if (is.symbol(expr)) as.character(expr) else deparse1(expr)
}

# Sorted, so that `a:b` and `b:a` are one term.
term_label <- function(term) {
  paste(sort(vapply(term, label_of, ""), method = "radix"), collapse = ":")
}

# The terms of one part, each a list of the expressions that it multiplies.
expand_part <- function(part, dot) {
  if (!rlang::is_call(part, c(":", "*", "^", "/", "%in%", "("))) {
    return(if (is.call(part) && !rlang::is_call(part, "offset")) list(list(part)))
  }
  columns <- list2DF(stats::setNames(rep(list(logical()), length(dot)), dot))
  terms <- stats::terms(stats::as.formula(call("~", part)), data = columns)
  variables <- as.list(attr(terms, "variables"))[-1]
  if (!is.null(attr(terms, "offset"))) fail("data", "offset() must be added to a formula on its own")
  uses <- attr(terms, "factors")
  lapply(seq_along(attr(terms, "term.labels")), function(term) variables[uses[, term] > 0])
}

# Returns list(labels, computed, offsets): all terms' labels in order, and by label the terms that
# are not just a column of the data. `dot` is the columns that `.` stands for.
right_side <- function(expr, dot, names) {
  sum <- summands(expr)
  is_name <- vapply(sum$parts, is.symbol, NA)
  labels <- vector("list", length(is_name))
  labels[is_name] <- vapply(sum$parts[is_name], as.character, "")
  labels[is_name][labels[is_name] == "."] <- list(dot)
  computed <- offsets <- list()
  for (at in which(!is_name)) {
    terms <- expand_part(sum$parts[[at]], dot)
    labels[[at]] <- vapply(terms, term_label, "")
    computed[labels[[at]]] <- terms
    if (rlang::is_call(sum$parts[[at]], "offset")) offsets <- c(offsets, sum$parts[[at]][[2]])
  }
  unknown <- setdiff(unlist(labels[!sum$added]), c(names, names(computed), unlist(labels[sum$added])))
  if (length(unknown) > 0) fail("data", "the data has no column ", quoted(unknown))
  labels <- remaining(as.character(unlist(labels)), rep(sum$added, lengths(labels)))
  outside <- setdiff(labels, c(names, names(computed)))
  computed[outside] <- lapply(outside, function(name) list(as.symbol(name)))
  list(labels = labels, computed = computed[names(computed) %in% labels], offsets = offsets)
}

# The labels whose last mention adds them, in the order of their first.
remaining <- function(labels, added) {
  removed <- labels[!added & !duplicated(labels, fromLast = TRUE)]
  setdiff(labels, removed)
}

# Several outcomes are written `cbind(a, b)` or `a + b`.
left_side <- function(expr) {
  sum <- summands(expr)
  outcomes <- if (rlang::is_call(expr, "cbind")) {
    as.list(expr)[-1]
  } else if (all(sum$added) && all(vapply(sum$parts, is.symbol, NA))) {
    sum$parts
  } else {
    list(expr)
  }
  given <- rlang::names2(outcomes)
  stats::setNames(outcomes, ifelse(nzchar(given), given, vapply(outcomes, label_of, "")))
}

prepare_term <- function(term, data, env, rows) {
  for (expr in term) check_is_predictor(expr)
  list(
    exprs = lapply(term, as_row_wise, data, env, rows),
    # Any warning comes again when the term is computed.
    levels = if (length(term) > 1) lapply(suppressWarnings(lapply(term, evaluate, data, env)), levels_of)
  )
}

# Other packages' notation for clustered rows, which R would take for a predictor.
check_is_predictor <- function(expr) {
  if (rlang::is_call(expr, c("|", "||", "Error", "cluster", "frailty"))) {
    fail(
      "data", "`", label_of(expr), "` describes groups of rows, and is no predictor. Leave it out, and give ",
      "`resample = resample_groups(", label_of(expr[[length(expr)]]), ")`. For a logical or, write I(a | b)"
    )
  }
}

# The first term whose summaries of the rows were made from an outcome, in words.
term_that_saw <- function(outcomes, written, computed) {
  for (label in names(written)) {
    is_fixed <- !identical(written[[label]], computed[[label]]$exprs)
    used <- unlist(lapply(written[[label]], all.vars))
    uses <- function(outcome) length(all.vars(outcome)) > 0 && all(all.vars(outcome) %in% used)
    if (is_fixed && any(vapply(outcomes, uses, NA))) return(paste0("`", label, "`"))
  }
}

levels_of <- function(values) {
  if (is.factor(values) || is.character(values)) levels(if (is.factor(values)) values else as_factor(values))
}

compute_term <- function(term, data, env) {
  values <- lapply(term$exprs, evaluate, data, env)
  if (length(values) == 1) {
    return(values[[1]])
  }
  if (all(lengths(term$levels) > 0)) {
    return(interaction(lapply(values, as_factor), sep = ":", drop = TRUE))
  }
  Reduce(row_products, Map(as_design, values, term$levels))
}

as_design <- function(values, levels) {
  if (is.null(levels)) {
    is_time <- inherits(values, c("Date", "POSIXt", "difftime"))
    return(
      as.matrix(if (is_time) as.double(values) else plain_numbers(values, "a variable of an interaction"))
    )
  }
  indicators <- outer(as.integer(with_levels(values, levels)), seq_along(levels), `==`)
  colnames(indicators) <- levels
  indicators
}

# Each column of one matrix times each of another.
row_products <- function(left, right) {
  pairs <- expand.grid(left = seq_len(ncol(left)), right = seq_len(ncol(right)))
  products <- 1 * left[, pairs$left, drop = FALSE] * right[, pairs$right, drop = FALSE]
  colnames(products) <- if (ncol(left) == 1) colnames(right) else if (ncol(right) == 1) colnames(left)
  products
}

# `reserved` are the columns that have another role, and so are no part of `.`.
mold_formula <- function(formula, data, reserved) {
  if (length(formula) != 3) fail("data", "the formula has no outcome: write it as `y ~ x`")
  env <- environment(formula) %||% globalenv()
  outcomes <- left_side(formula[[2]])
  y <- lapply(outcomes, evaluate, data, env)
  dot <- predictor_columns(data, c(variables_in(formula[[2]]), reserved))
  right <- right_side(formula[[3]], dot, names(data))
  repeated <- intersect(right$labels, names(outcomes))
  if (length(repeated) > 0) fail("data", "the outcome ", quoted(repeated), " is also a predictor")
  rows <- NROW(y[[1]])
  computed <- lapply(right$computed, prepare_term, data, env, rows)
  offsets <- lapply(right$offsets, as_row_wise, data, env, rows)
  exprs <- c(unlist(lapply(computed, `[[`, "exprs"), recursive = FALSE), offsets)
  keep <- function(exprs) capture(exprs, env, names(data), rows)
  blueprint <- list(
    labels = right$labels,
    computed = computed,
    formula_offsets = offsets,
    scope = if (length(exprs) > 0) keep(exprs),
    written = list(left = formula[[2]], offsets = right$offsets),
    outcome_seen_by = term_that_saw(
      outcomes, c(right$computed, offset = list(right$offsets)),
      c(computed, offset = list(list(exprs = offsets)))
    ),
    outcomes = lapply(
      outcomes, function(expr) fix_summaries(expr, row_variables(expr, data, env, rows), env)
    ),
    outcome_scope = keep(outcomes)
  )
  list(blueprint = blueprint, x = compute_predictors(blueprint, data, env), y = y,
       offsets = lapply(offsets, evaluate, data, env))
}

compute_predictors <- function(blueprint, data, env) {
  if (length(blueprint$computed) == 0) {
    return(take_columns(data, blueprint$labels))
  }
  plain <- take_columns(data, setdiff(blueprint$labels, names(blueprint$computed)))
  c(plain, lapply(blueprint$computed, compute_term, data, env))[blueprint$labels]
}
