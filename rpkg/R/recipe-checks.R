# What a recipe's steps do that a fit must know of. Steps do not say, so each is tried on some rows.

# Fails if a step reads other rows. Returns the first step that makes predictors from the outcome, in words.
check_steps <- function(recipe, trained, data) {
  roles <- rbind(trained$var_info[c("variable", "role")], trained$term_info[c("variable", "role")])
  outcomes <- unique(roles$variable[roles$role %in% "outcome"])
  rows <- as_prepped(data, trained)
  seen_by <- NULL
  for (at in seq_along(trained$steps)) {
    step <- trained$steps[[at]]
    run <- function(rows) suppressMessages(suppressWarnings(recipes::bake(step, rows)))
    # Some steps cannot work on a sample, such as one that draws more rows than that has.
    after <- tryCatch(run(rows), error = function(cause) rows)
    name <- paste0(class(step)[1], "()")
    is_probed <- !step$skip && nrow(after) == nrow(rows) && nrow(rows) > 0 && !inherits(step, "check")
    if (is_probed && !is_row_wise(function(picked) run(rows[picked, ]), after, rows)) {
      fail(
        "data", name, " reads other rows, so a prediction would depend on the rows beside it: ",
        "compute its columns beforehand, in the data"
      )
    }
    if (is.null(seen_by) && may_read(step, outcomes) && !only_picks_rows(rows, after, outcomes)) {
      seen_by <- if (follows_outcome(recipe$steps[[at]], rows, roles, outcomes)) name
    }
    rows <- after
  }
  seen_by
}

# Up to `probed_rows` of the rows, incomplete ones among them, as the first step got them.
as_prepped <- function(data, trained) {
  rows <- tibble::as_tibble(take_columns(data, unique(trained$var_info$variable)))
  spread <- round(seq(1, nrow(rows), length.out = min(nrow(rows), probed_rows)))
  rows <- rows[sort(union(spread, incomplete_rows(rows))), ]
  for (name in names(rows)[vapply(rows, is.character, NA)]) {
    is_predictor <- any(
      trained$var_info$role[trained$var_info$variable == name] %in% c("predictor", "outcome")
    )
    if (is_predictor && !isFALSE(trained$strings_as_factors)) {
      rows[[name]] <- factor(rows[[name]], trained$orig_lvls[[name]]$values)
    }
  }
  rows
}

# The steps of the recipes package keep the names of the columns that they read.
may_read <- function(step, outcomes) {
  names_in <- function(part) {
    if (is.language(part)) return(all.vars(part))
    c(names(part), if (is.character(part)) part, if (is.list(part)) unlist(lapply(unclass(part), names_in)))
  }
  !class(step)[1] %in% getNamespaceExports("recipes") || any(outcomes %in% names_in(step))
}

only_picks_rows <- function(before, after, outcomes) {
  others <- setdiff(names(after), outcomes)
  all(others %in% names(before)) &&
    isTRUE(tryCatch(all(vctrs::vec_in(after[others], before[others])), error = function(cause) FALSE))
}

# Whether shuffling the outcome changes the step's other columns. A step that cannot be tried counts as
# doing so.
follows_outcome <- function(step, rows, roles, outcomes) {
  roles <- roles$role[match(names(rows), roles$variable)] %|% "predictor"
  result <- function(rows) {
    alone <- recipes::add_step(recipes::recipe(rows, vars = names(rows), roles = roles), step)
    baked <- recipes::bake(keeping_seed(recipes::prep(alone, rows, fresh = TRUE)), NULL)
    baked[setdiff(names(baked), outcomes)]
  }
  shuffled <- rows
  present <- intersect(outcomes, names(rows))
  shuffled[present] <- rows[sample.int(nrow(rows)), present]
  tryCatch(
    suppressMessages(suppressWarnings(!same_values(result(rows), result(shuffled)))),
    error = function(cause) TRUE
  )
}
