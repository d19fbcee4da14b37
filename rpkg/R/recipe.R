# Recipes, for new data and for the training data again. `blueprint$recipe` is hardhat's blueprint.

bake <- function(blueprint, data, outcomes = FALSE) {
  withheld <- if (!outcomes) names(blueprint$recipe$ptypes$outcomes)
  has_steps <- !is.null(blueprint$recipe$recipe)
  baked <- suppressWarnings(
    as_recipe_error(hardhat::forge(for_recipe(data), blueprint$recipe, outcomes = outcomes), withheld),
    classes = if (has_steps) "hardhat_warn_novel_levels" else "none"
  )
  if (has_steps && !blueprint$recipe$allow_novel_levels) warn_of_new_levels(blueprint, data)
  if (nrow(baked$predictors) != nrow(data)) {
    fail(
      "data",
      "the recipe dropped rows, so predictions cannot be matched to them: give that step `skip = TRUE`"
    )
  }
  baked
}

# hardhat warns once for each factor, and never for strings.
warn_of_new_levels <- function(blueprint, data) {
  known <- blueprint$recipe$recipe$orig_lvls[names(blueprint$recipe$ptypes$predictors)]
  known <- Filter(is.character, lapply(known, `[[`, "values"))
  unseen <- Map(
    function(name, levels) setdiff(as.character(unique(data[[name]])), c(levels, NA)), names(known), known
  )
  shown <- vapply(
    Filter(length, unseen), function(labels) toString(dQuote(utils::head(labels, 5), FALSE)), ""
  )
  if (length(shown) > 0) {
    columns <- paste0("column `", names(shown), "` has ", shown, collapse = "; ")
    caution("new_level", "levels not seen in training are treated as missing: ", columns)
  }
}

for_recipe <- function(data) {
  for (at in classed_columns(data)) data[[at]] <- with_methods(data[[at]], names(data)[at])
  data
}

# `withheld` are the outcomes that the recipe was not given.
as_recipe_error <- function(preprocessing, withheld = NULL) {
  words <- function(text) paste0(" ", gsub("[^[:alnum:]_]+", " ", text), " ", recycle0 = TRUE)
  tryCatch(preprocessing, error = function(cause) {
    reason <- words(cli::ansi_strip(conditionMessage(cause)))
    hint <- if (any(vapply(words(withheld), grepl, NA, reason, fixed = TRUE))) {
      ": predictions are made without the outcome, so give any step on it `skip = TRUE`"
    }
    fail("data", "the recipe could not process the data", hint, parent = cause)
  })
}

reordering_steps <- c("step_arrange", "step_sample", "step_slice")

steps_of <- function(blueprint, classes) {
  Filter(function(step) inherits(step, classes), blueprint$recipe$recipe$steps)
}

# `by_row` is whether weights, an offset or groups were taken from the rows before the recipe ran.
check_row_order <- function(blueprint, by_row) {
  for (step in steps_of(blueprint, reordering_steps)) {
    if (!step$skip || by_row) {
      fail(
        "data", class(step)[1], "() would part the rows from their ",
        if (step$skip) "weights, offset or groups" else "predictions",
        ": sort or pick the rows before the recipe"
      )
    }
  }
}

# Returns list(columns, outcomes), with the steps that only training runs, but for those `left_out`.
bake_as_in_training <- function(blueprint, data, left_out = character()) {
  recipe <- blueprint$recipe$recipe
  for (at in seq_along(recipe$steps)) {
    recipe$steps[[at]]$skip <- inherits(recipe$steps[[at]], left_out)
  }
  columns <- as_recipe_error(recipes::bake(recipe, for_recipe(as_frame(data, "data"))))
  roles <- recipe$term_info
  list(columns = columns, outcomes = take_columns(columns, roles$variable[roles$role %in% "outcome"]))
}

# The outcome on the scale that was fitted, or NULL if the recipe does not give one for each row.
recipe_outcome <- function(blueprint, data) {
  row_steps <- c(reordering_steps, "step_filter", "step_naomit")
  outcome <- bake_as_in_training(blueprint, data, row_steps)$outcomes[[1]]
  if (length(outcome) == nrow(data)) outcome
}
