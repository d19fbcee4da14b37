#' @rdname netbag
#' @export
netbag.netbag_source <- function(x, ...) {
  request <- sequence_request(x, ...)
  request$default_seed <- default_seed(request$options)
  if (isTRUE(request$options$times > 1) && uses_daemons(request$options$control)) {
    return(
      fit_on_daemons(
        request, list(source = request$source, control = list(...)$control, options = request$options)
      )
    )
  }
  train_members("fit", request, NULL, request$options$control)
}

sequence_request <- function(.source, ..., resample = NULL, control = NULL) {
  refuse_for_sequences(...names())
  options <- learning_options(...)
  if (!is.null(resample)) check_class(resample, "netbag_resample", "a resample_*() function")
  if (!is.null(resample$groups)) fail("option", "`resample` must be a split or none for sequences")
  options$resample <- resample
  options$control <- settle_control(control)
  list(source = ready_source(.source, options$control), options = options)
}

refuse_for_sequences <- function(arguments) {
  for_tables <- intersect(arguments, c("data", "y", "weights", "offset", "new_data"))
  if (length(for_tables) > 0) fail("option", quoted(for_tables), " applies to a table, not to sequences")
}
