#' Save and load a model file
#'
#' A model file is safetensors with a checksum, and R and C read each other's. A failed save leaves
#' the old file whole. [saveRDS()] works on a fit too, but only R can read its files.
#'
#' A formula's transformations and a recipe are saved for R alone: another host must give the
#' processed columns, and say that it does. They are R code, so load only a file that you would trust
#' [readRDS()] with. Members that were kept in a folder stay there.
#'
#' @param fit A fit from [netbag()].
#' @param path The file's path.
#' @return `netbag_save()` returns `fit` invisibly, and `netbag_load()` returns a fit.
#' @examples
#' fit <- netbag(mpg ~ ., data = mtcars, times = 5)
#' path <- tempfile(fileext = ".safetensors")
#' netbag_save(fit, path)
#' predict(netbag_load(path), mtcars[1:2, ])
#' @export
netbag_save <- function(fit, path) {
  check_fit(fit, sequences = TRUE)
  host <- c(blueprint_mark, serialize(fit$blueprint, NULL))
  transformation <- if (!is.null(fit$blueprint$recipe)) {
    "recipe"
  } else if (length(fit$blueprint$computed) > 0) {
    "formula"
  }
  arguments <- list(model = model_of(fit), host = host, path = expand_path(path))
  runtime("save", c(arguments, transformation = transformation))
  invisible(fit)
}

# Tells R's bytes in a model file from another host's.
blueprint_mark <- charToRaw("netbag R blueprint 1\n")

#' @rdname netbag_save
#' @export
netbag_load <- function(path) {
  model <- runtime("read", list(path = expand_path(path)))$payload
  reply <- runtime("verify", list(model = model, origin = paste0("`", path, "`")))
  mark <- seq_along(blueprint_mark)
  blueprint <- if (identical(reply$payload[mark], blueprint_mark)) {
    unserialize(reply$payload[-mark])
  } else if (!isTRUE(reply$value$sequences)) {
    plain_blueprint(model)
  }
  new_netbag(model, reply$value, blueprint)
}

# For a model from another host, whose predictors are columns as they stand.
plain_blueprint <- function(model) {
  summary <- runtime("summary", list(model = model))$value
  names <- summary$predictors$name
  factors <- names[vapply(summary$predictors$levels, is.character, NA)]
  list(
    labels = if (summary$named) names,
    positions = if (!summary$named) names,
    kinds = if (length(factors) > 0) stats::setNames(rep("factor", length(factors)), factors),
    offset = if (summary$has_offset) TRUE
  )
}
