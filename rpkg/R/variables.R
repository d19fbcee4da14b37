# Which predictors are made from each variable of the data, as `x` and `I(x^2)` are from `x`.

# A list of predictors' names, by variable. It may leave out variables that stand in only one.
predictors_by_variable <- function(blueprint, data) {
  if (!is.null(blueprint$recipe)) {
    if (mixes_columns(blueprint)) probe_variables(blueprint, as_frame(data, "data"))
  } else if (length(blueprint$computed) > 0) {
    formula_variables(blueprint, as_frame(data, "data"))
  }
}

formula_variables <- function(blueprint, data) {
  # The columns of a matrix are variables of their own.
  vectors <- names(data)[vapply(data, NCOL, 0) == 1]
  plain <- intersect(setdiff(blueprint$labels, names(blueprint$computed)), vectors)
  made <- as.list(rlang::set_names(plain))
  for (label in names(blueprint$computed)) {
    term <- blueprint$computed[[label]]
    predictors <- names(split_column(compute_term(term, data, blueprint$scope$env), label))
    for (variable in intersect(unlist(lapply(term$exprs, variables_in)), vectors)) {
      made[[variable]] <- c(made[[variable]], predictors)
    }
  }
  made
}

# Spares the probe for a recipe that only changes columns in place, one by one.
mixes_columns <- function(blueprint) {
  !all(blueprint$labels %in% names(blueprint$recipe$ptypes$predictors)) ||
    length(steps_of(blueprint, c("step_mutate", "step_spatialsign"))) > 0
}

probe_rows <- 200

# Steps do not say what they read, so each variable is changed in turn, to see which predictors move.
probe_variables <- function(blueprint, data) {
  variables <- names(blueprint$recipe$ptypes$predictors)
  variables <- variables[vapply(take_columns(data, variables), NCOL, 0) == 1]
  # On the most complete rows, so that imputing one variable from another does not count.
  missing <- rowSums(is.na(data[variables]))
  rows <- data[rep_len(which(missing == min(missing)), probe_rows), , drop = FALSE]
  predictors <- function(rows) suppressWarnings(forge_predictors(blueprint, rows))
  before <- predictors(rows)
  lapply(rlang::set_names(variables), function(variable) {
    values <- unique(c(rows[[variable]], data[[variable]]))
    values <- values[!is.na(values)]
    if (length(values) > 1) rows[[variable]] <- values[seq_len(probe_rows) %% length(values) + 1]
    names(before)[!mapply(identical, before, predictors(rows))]
  })
}

# `asked` are the predictors to be moved, each with the others held fixed; NULL is all of them.
check_separable <- function(made, asked) {
  for (variable in names(made)[lengths(made) > 1]) {
    if (is.null(asked) || any(c(variable, made[[variable]]) %in% asked)) {
      fail(
        "option", "`", variable, "` stands in the predictors ", quoted(made[[variable]]),
        ", and moving one with the rest held fixed would not give its effect. A network needs no ",
        "interactions, powers, splines or dummies: fit it on `", variable, "` as it is, or name ",
        "only other predictors in `variables`"
      )
    }
  }
}

# Groups for importance: together the predictors that come from one variable alone, and the rest singly.
# Shuffling `x` without `x:z` would show only part of its importance, so such variables are joined.
# NULL if that is each predictor singly.
groups_by_variable <- function(made, fit) {
  all <- unlist(made, use.names = FALSE)
  shared <- all[duplicated(all)]
  has_own <- vapply(made, function(predictors) !all(predictors %in% shared), NA)
  together <- made[has_own]
  for (predictor in intersect(shared, unlist(together))) {
    users <- which(vapply(together, function(predictors) predictor %in% predictors, NA))
    joined <- stats::setNames(list(unique(unlist(together[users]))), paste(names(users), collapse = " & "))
    together <- c(together[-users], joined)
  }
  together <- together[lengths(together) > 1]
  if (length(together) > 0) {
    c(together, as.list(rlang::set_names(setdiff(summary(fit)$predictors$name, unlist(together)))))
  }
}
