#' Score sequences, or generate them
#'
#' `netbag_evaluate()` reads each sequence from its start. `netbag_generate()` decodes each source,
#' or continues each prompt, until the network ends it. Several members act by their mean
#' probability.
#'
#' @param fit A fit of [net_transformer()] or [net_mlstm()]. `netbag_generate()` also takes a
#'   [trainer][netbag_trainer] of one.
#' @param source From [sequence_pairs()] or [text_corpus()], or a character vector of texts.
#'   `netbag_generate()` also takes a list of sources, and by default starts one text afresh.
#' @param ... Must be empty.
#' @param max_length The most tokens or bytes to add. The default is 200 bytes, or a little over
#'   twice the longest source or training target.
#' @param temperature 0, the default, always takes the likeliest token. 1 samples from the
#'   network's own probabilities, and less than 1 keeps closer to the likeliest.
#' @param top_k Samples among only this many of the likeliest tokens.
#' @param seed A whole number. Without it, sampling draws one from R's generator.
#' @param control How to run: see [netbag_control()]. A trainer runs by its own.
#' @return `netbag_evaluate()` returns a tibble of one row: `loss` (in nats for each token, of which
#'   the end of a sequence is one), for texts `bits_per_byte`, and the counts of `tokens` and
#'   `sequences`.
#'
#'   `netbag_generate()` returns a list of integer vectors, or a character vector of what follows
#'   each prompt. A text is always valid UTF-8.
#' @examplesIf netbag_info()$torch$found
#' fit <- netbag(text_corpus(texts = state.name), network = net_mlstm(16, 8), steps = 20)
#' netbag_evaluate(fit, c("New Mexico", "Ontario"))
#' netbag_generate(fit, c("New ", "North "), max_length = 12, temperature = 0.8)
#' @export
netbag_evaluate <- function(fit, source, ..., control = NULL) {
  check_no_dots(...)
  found <- read_sequences("sequence_evaluate", fit, source, control, needs_target = TRUE)$value
  new_table(Filter(Negate(is.null), found[c("loss", "bits_per_byte", "tokens", "sequences")]))
}

#' @rdname netbag_evaluate
#' @export
netbag_generate <- function(fit, source = "", ..., max_length = NULL, temperature = NULL,
                            top_k = NULL, seed = NULL, control = NULL) {
  check_no_dots(...)
  decoding <- list(max_length = max_length, temperature = temperature, top_k = top_k, seed = seed)
  if (isTRUE(temperature > 0)) decoding$seed <- seed %||% default_seed(decoding)
  reply <- if (inherits(fit, "netbag_trainer")) {
    if (!is.null(control)) fail("argument", "`control` has no effect on a trainer, which has its own")
    on_trainer(fit, "generate", source = as_source(source, settle_control(NULL)), decoding = decoding)
  } else {
    read_sequences("sequence_generate", fit, source, control, decoding = decoding)
  }
  generated <- reply$value
  if (!is.null(reply$payload)) {
    rows <- seq_along(generated)
    generated <- split(as.integer(reply$payload), factor(rep(rows, generated), rows))
  }
  stats::setNames(generated, if (!inherits(source, "netbag_source")) names(source))
}

#' Embed texts
#'
#' Gives the mean of an mLSTM's hidden units over each text, as predictors for a dense ensemble.
#'
#' @param object A fit of [net_mlstm()].
#' @param new_data A character vector, or a source from [text_corpus()].
#' @param type `"embedding"`. For other uses, see [netbag_generate()] and [netbag_evaluate()].
#' @param ... Must be empty.
#' @param control How to run: see [netbag_control()].
#' @return A tibble with a row for each text, and the columns `.embedding_1`, `.embedding_2`, ...:
#'   those of each member in turn.
#' @examplesIf netbag_info()$torch$found
#' fit <- netbag(text_corpus(texts = state.name), network = net_mlstm(16, 8), steps = 20)
#' features <- predict(fit, state.name, type = "embedding")
#' netbag(features, state.region, times = 5)
#' @export
predict.netbag_sequence <- function(object, new_data, type = "embedding", ..., control = NULL) {
  check_no_dots(...)
  if (!identical(type, "embedding")) {
    fail("option", "`type` must be \"embedding\" for sequences: see netbag_generate() and netbag_evaluate()")
  }
  means <- reply_matrix(read_sequences("sequence_embed", object, new_data, control))
  table_of(means, paste0(".embedding_", seq_len(ncol(means))))
}

read_sequences <- function(verb, fit, source, control, ..., needs_target = FALSE) {
  if (inherits(fit, "netbag_trainer")) fail("argument", "`fit` is a trainer: use trainer_evaluate()")
  check_class(fit, "netbag_sequence", "netbag() on texts or pairs of sequences")
  if (missing(source)) fail("data", "the sequences must be given, as a fit keeps none")
  if (is.data.frame(source)) fail("data", "give the column of texts or of sources, not its data frame")
  if (rlang::is_string(source) && grepl("^[^\n]{1,200}[.](jsonl|csv|tsv|txt|gz)$", source, useBytes = TRUE)) {
    caution("file_name", "A string is read as a text. To read the file of that name, use text_corpus().")
  }
  control <- settle_control(control)
  source <- as_source(source, control, needs_target = needs_target)
  arguments <- list(model = model_of(fit), source = source, control = control, ...)
  reply <- runtime(verb, arguments, await_with(control))
  if (fit$about$interrupted) caution("interrupted", "This fit was cut short.")
  reply
}

only_for_tables <- function(...) {
  fail(
    "argument", "this applies to a fit of a table. For sequences there are netbag_evaluate(), ",
    "netbag_generate(), netbag_history() and predict(type = \"embedding\")"
  )
}

#' @export
fitted.netbag_sequence <- function(object, ...) only_for_tables()

#' @export
residuals.netbag_sequence <- function(object, ...) only_for_tables()

#' @export
augment.netbag_sequence <- function(x, ...) only_for_tables()

#' @export
tidy.netbag_sequence <- function(x, ...) only_for_tables()

#' @export
glance.netbag_sequence <- function(x, ...) only_for_tables()
