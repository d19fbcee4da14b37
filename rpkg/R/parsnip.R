#' The parsnip engine
#'
#' Once netbag is loaded, [parsnip::mlp()] and [parsnip::bag_mlp()] have the engine `"netbag"`, for
#' regression and classification. Both fit an ensemble, and take case weights.
#'
#' Their main arguments have the names of [netbag()]'s options, and one that is not given takes
#' netbag's default. Any other option, such as `times`, `family` or `network`, is an engine
#' argument. The main arguments come with ranges for tuning, and so do `batch_size`,
#' `momentum` and `stop_iter`. `penalty` and `dropout` may be set together. Factors and missing values
#' reach netbag as they are, and predictors need no scaling.
#'
#' The types of prediction are `"numeric"`, `"class"`, `"prob"`, `"conf_int"`, `"pred_int"` (for
#' regression) and `"raw"`, whose `opts` go to [predict.netbag()].
#'
#' [netbag_importance()] and [netbag_effects()] take a fitted workflow or parsnip model, with the
#' data as it was before preprocessing. The fit from `extract_fit_engine()` knows nothing of a
#' workflow's preprocessing, so bake any data for it first, as
#' `hardhat::forge(data, hardhat::extract_mold(workflow)$blueprint)$predictors` does.
#'
#' @param formula,data,weights,... What parsnip passes to `netbag_parsnip_fit()`, which is exported
#'   only so that parsnip can call it.
#' @return A fit of class `netbag`.
#' @examplesIf requireNamespace("parsnip", quietly = TRUE)
#' model <- parsnip::bag_mlp("regression", hidden_units = 32) |>
#'   parsnip::set_engine("netbag", times = 20)
#' fit <- parsnip::fit(model, mpg ~ ., data = mtcars)
#' predict(fit, mtcars[1:3, ], type = "pred_int", level = 0.8)
#' @aliases netbag_parsnip
#' @export
netbag_parsnip_fit <- function(formula, data, weights = NULL, ...) {
  options <- list(...)
  names(options)[names(options) == ".dropout"] <- "dropout"
  options$.outcome_seen_by <- step_that_saw(data)
  # By value, or a predictor named `weights` would be taken for them.
  rlang::inject(netbag(formula, data, weights = !!weights, !!!options))
}

# A workflow hands its model only the baked data, so its recipe is looked up in the call that is fitting it.
step_that_saw <- function(baked) {
  is_fitting <- function(frame) identical(sys.function(frame), workflows::.fit_model)
  frame <- if (isNamespaceLoaded("workflows")) Find(is_fitting, seq_len(sys.nframe()), right = TRUE)
  workflow <- if (!is.null(frame)) sys.frame(frame)$workflow
  mold <- workflow$pre$mold
  if (is.null(mold$blueprint$recipe) || !all(names(mold$predictors) %in% names(baked))) {
    return(NULL)
  }
  recipe <- hardhat::extract_preprocessor(workflow)
  keeping_seed(check_steps(recipe, mold$blueprint$recipe, recipe$template))
}

# The netbag fit in a workflow or a parsnip model, made to preprocess `data` as the workflow does.
engine_fit <- function(object, data) {
  is_workflow <- inherits(object, "workflow")
  fit <- if (is_workflow || inherits(object, "model_fit")) hardhat::extract_fit_engine(object) else object
  check_fit(fit)
  if (!is_workflow) {
    return(fit)
  }
  if (!is.null(fit$blueprint$scope)) {
    fail(
      "argument", "the workflow's model has a formula that computes terms: give its ",
      "extract_fit_engine() with baked data, as ?netbag_parsnip shows"
    )
  }
  fit$blueprint[c("outcomes", "outcome_scope", "scales")] <- NULL
  fit$blueprint$recipe <- hardhat::extract_mold(object)$blueprint
  marked <- case_weight_columns(data)
  if (isTRUE(fit$blueprint$weights) && length(marked) == 1) {
    fit$blueprint$weights <- marked_weights(NULL, data, marked)$recipe
  }
  fit
}

# For each argument, how dials is to tune it.
tuning_ranges <- list(
  hidden_units = list(range = c(16L, 256L)),
  penalty = list(range = c(-4, 0)),
  epochs = list(range = c(20L, 500L)),
  dropout = list(range = c(0, 0.5)),
  learn_rate = list(range = c(-3.5, -1.5)),
  batch_size = list(range = c(4L, 9L)),
  momentum = list(range = c(0.8, 0.99)),
  stop_iter = list(range = c(5L, 50L)),
  activation = list(values = c("relu", "elu", "gelu", "selu", "silu", "tanh"))
)

register_engine <- function() {
  types <- list(
    regression = c("numeric", "conf_int", "pred_int", "raw"),
    classification = c("class", "prob", "conf_int", "raw")
  )
  for (model in c("mlp", "bag_mlp")) {
    for (mode in names(types)) register_mode(model, mode, types[[mode]])
    main <- names(formals(getExportedValue("parsnip", model)))
    for (name in names(tuning_ranges)) {
      tuner <- c(list(pkg = "dials", fun = name), tuning_ranges[[name]])
      # parsnip drops an engine argument that has the name which is registered as the engine's own.
      original <- if (name %in% main) name else paste0("engine_", name)
      parsnip::set_model_arg(model, "netbag", name, original, tuner, has_submodel = FALSE)
    }
  }
}

# parsnip refuses `penalty` with `dropout` for every engine of mlp(). So for this one, `dropout` passes its
# check as an engine argument.
fit_with_dropout_aside <- function(object, ...) {
  given <- object
  if (!identical(object$engine, "netbag") || rlang::quo_is_null(object$args$dropout)) {
    return(NextMethod())
  }
  object$eng_args$.dropout <- object$args$dropout
  object$args$dropout <- rlang::quo(NULL)
  fitted <- get(.Generic, asNamespace("generics"))(object, ...) # nolint: object_usage_linter.
  fitted$spec[c("args", "eng_args")] <- given[c("args", "eng_args")]
  fitted
}

#' @exportS3Method generics::fit
fit.mlp <- fit_with_dropout_aside

#' @exportS3Method generics::fit_xy
fit_xy.mlp <- fit_with_dropout_aside # nolint: object_name_linter.

register_mode <- function(model, mode, types) {
  parsnip::set_model_engine(model, mode, "netbag")
  parsnip::set_dependency(model, "netbag", "netbag", mode)
  parsnip::set_fit(model, mode, "netbag", list(
    interface = "formula", protect = c("formula", "data", "weights"),
    func = c(pkg = "netbag", fun = "netbag_parsnip_fit"), defaults = list()
  ))
  parsnip::set_encoding(model, mode, "netbag", list(
    predictor_indicators = "none", compute_intercept = FALSE, remove_intercept = FALSE,
    allow_sparse_x = FALSE
  ))
  for (type in types) {
    arguments <- list(object = quote(object$fit), new_data = quote(new_data))
    if (type != "raw") arguments$type <- type
    if (endsWith(type, "_int")) arguments$level <- quote(level)
    post <- if (type == "class") function(result, object) result$.pred_class
    prediction <- list(pre = NULL, post = post, func = c(fun = "predict"), args = arguments)
    parsnip::set_pred(model, mode, "netbag", type, prediction)
  }
}
