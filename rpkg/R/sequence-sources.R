#' Texts and pairs of sequences
#'
#' Sources for [netbag()]: `text_corpus()` for [net_mlstm()], and `sequence_pairs()` for
#' [net_transformer()]. Files are read once, into a cache on disk, so they may be larger than
#' memory. A source is plain R data: one from files holds their paths, and one from R's own values
#' holds those.
#'
#' @section Formats:
#' | `format` | Extensions | A text is |
#' |---|---|---|
#' | `"jsonl"` | `.jsonl`, `.ndjson`, `.json` | The string in `field`, of the object on each line |
#' | `"csv"`, `"tsv"` | `.csv`; `.tsv`, `.tab` | The cell of the column `field`, in each row |
#' | `"text"` | `.txt`, `.text` | A line |
#'
#' Any of them may be compressed with gzip. A byte order mark, the kind of line end and blank lines
#' change nothing, and a title may precede a table's header. A line may have up to 64 MiB.
#'
#' Pairs come from JSON Lines, such as `{"source": [4, 17, 2], "target": [9, 3]}`. A source of
#' vectors is an array of arrays.
#'
#' @section The cache:
#' It is about as large as the texts, and only you can read it. It is reused until the files or the
#' options change, and nothing is written beside the files. Each build removes caches whose files
#' have changed or gone, and those unused for 30 days.
#'
#' @param path The names of one or more files.
#' @param field The field or column that holds the texts. The default is `"text"`.
#' @param ... Must be empty.
#' @param texts A character vector, in place of files.
#' @param format See below. By default each file's extension gives it.
#' @param delimiter A table's delimiter. By default its header gives it: a comma, a semicolon, a tab
#'   or `|`.
#' @param quote `FALSE` if the quotes in a table are ordinary text.
#' @param encoding The encoding of files that are not UTF-8 and have no byte order mark, such as
#'   `"windows-1252"`.
#' @param skip_bad_lines `TRUE` to leave out bad lines, with a warning that counts them. By default
#'   the first is an error that gives its file, line and cause.
#' @param cache The folder for the cache. The default is `tools::R_user_dir("netbag", "cache")`.
#' @param control Its `threads` and `progress` apply to reading the files: see [netbag_control()].
#' @param source A list with each example's source: a vector of ids, or a matrix of positions x
#'   features. Ids are whole numbers from 0 to 16,777,215, and none is reserved. Or the names of one
#'   or more files.
#' @param target A list with each example's vector of ids, which may be empty. Leave it out for
#'   files.
#' @param max_length Examples with a longer source or target are left out, with a warning that counts
#'   them. The default is 10,000.
#' @param source_field,target_field The fields in the files, by default `"source"` and `"target"`.
#' @return A list of class `netbag_source`. Its `about` has the `count` of texts or examples, and
#'   those left out as `too_long` or `skipped`.
#' @seealso [net_transformer()], [netbag_generate()]
#' @examples
#' path <- tempfile(fileext = ".csv")
#' write.csv(data.frame(state = state.name), path)
#' text_corpus(path, "state", cache = tempdir())
#'
#' digits <- list(c(1, 2, 3), c(9, 0), 5)
#' sequence_pairs(digits, lapply(digits, rev))
#' @export
text_corpus <- function(path, field = NULL, ..., texts = NULL, format = NULL, delimiter = NULL,
                        quote = NULL, encoding = NULL, skip_bad_lines = NULL, cache = NULL,
                        control = NULL) {
  check_no_dots(...)
  files <- list(
    field = field, format = format, delimiter = delimiter, quote = quote, encoding = encoding,
    skip_bad_lines = skip_bad_lines, cache = cache
  )
  if (missing(path) == is.null(texts)) fail("argument", "give either `path` or `texts`")
  if (!missing(path)) {
    return(new_source(of_files("texts", path, files), control))
  }
  check_not_given(files)
  new_source(of_texts(texts), control)
}

#' @rdname text_corpus
#' @export
sequence_pairs <- function(source, target = NULL, ..., max_length = NULL, source_field = NULL,
                           target_field = NULL, format = NULL, encoding = NULL,
                           skip_bad_lines = NULL, cache = NULL, control = NULL) {
  check_no_dots(...)
  files <- list(
    source_field = source_field, target_field = target_field, format = format, encoding = encoding,
    skip_bad_lines = skip_bad_lines, cache = cache
  )
  if (identical(max_length, Inf)) max_length <- .Machine$integer.max
  if (is.character(source)) {
    if (!is.null(target)) {
      fail(
        "argument", "strings in `source` name files, whose `target_field` holds the targets. ",
        "To learn from strings, give lists of ids, as from lapply(strings, utf8ToInt)"
      )
    }
    return(new_source(of_files("pairs", source, c(files, list(max_length = max_length))), control))
  }
  check_not_given(files)
  new_source(of_pairs(source, target, max_length), control)
}

check_not_given <- function(files) {
  given <- names(Filter(Negate(is.null), files))
  if (length(given) > 0) fail("option", quoted(given), " would apply only to files")
}

# These three give a source as `src/rust/src/source.rs` reads it.
of_files <- function(kind, path, files) {
  if (!is.character(path) || anyNA(path)) {
    fail("argument", "the names of files must be strings: for texts in memory, use `texts =`")
  }
  if (rlang::is_string(files$cache)) files$cache <- full_path(files$cache)
  list(kind = kind, files = c(list(path = full_path(path)), files))
}

of_texts <- function(texts) {
  if (is.factor(texts)) texts <- as.character(texts)
  if (!is.character(texts)) fail("data", "texts must be a character vector, not a ", class(texts)[1])
  list(kind = "texts", texts = valid_texts(texts))
}

of_pairs <- function(source, target, max_length) {
  for (side in list(source, target)) {
    if (!is.list(side) || is.data.frame(side)) {
      fail("data", "sources and targets must be lists, with one for each example, not a ", class(side)[1])
    }
  }
  if (length(source) != length(target)) {
    fail("data", "there are ", counted(length(source), "source"), " and ", counted(length(target), "target"))
  }
  list(kind = "pairs", source = source, target = target, max_length = max_length)
}

# A source must mean the same after setwd().
full_path <- function(path) {
  path <- path.expand(path)
  is_relative <- nzchar(path) & !grepl("^([/\\\\]|[A-Za-z]:)", path)
  path[is_relative] <- file.path(getwd(), path[is_relative])
  unname(path)
}

valid_texts <- function(texts) {
  texts <- as_utf8(texts)
  invalid <- which(!validUTF8(texts))
  if (length(invalid) > 0) {
    fail("data", "text ", invalid[1], " is not valid in its encoding: convert it with iconv()")
  }
  texts
}

new_source <- function(source, control) {
  control <- settle_control(control)
  source$about <- describe_source(settle_source(source, control), control)
  report_left_out(source$about)
  structure(source, class = "netbag_source")
}

settle_source <- function(source, control) {
  if (!is.null(source$files)) {
    source$files$cache <- source$files$cache %||% full_path(tools::R_user_dir("netbag", "cache"))
    source$files$threads <- control$threads
  }
  source
}

describe_source <- function(source, control) {
  runtime("sequence_source", list(source = source), await_with(control))$value
}

# A source that is about to be used. If its files have changed, they are read under a bar of their own.
ready_source <- function(source, control) {
  source <- settle_source(source, control)
  if (!is.null(source$files)) {
    about <- describe_source(source, control)
    if (about$fingerprint != source$about$fingerprint) report_left_out(about)
  }
  source
}

report_left_out <- function(about) {
  if (about$too_long > 0) {
    caution("too_long", "Left out ", counted(about$too_long, "example"), " longer than `max_length`.")
  }
  if (about$skipped > 0) {
    caution("skipped", "Skipped ", counted(about$skipped, "bad line"), ". The first: ", about$first_skipped)
  }
}

# What users may give for a source: one, or texts, or lists of sources and perhaps of targets.
as_source <- function(x, control, target = NULL, needs_target = FALSE) {
  if (is.list(x) && !inherits(x, "netbag_source")) {
    if (needs_target && is.null(target)) fail("data", "the sources have no targets: see sequence_pairs()")
    return(of_pairs(x, target %||% vector("list", length(x)), .Machine$integer.max))
  }
  if (!is.null(target)) fail("argument", "`y` has no effect unless `x` is a list of sources")
  if (is.numeric(x)) fail("data", "sources must be a list with an element for each example: use list()")
  if (is.list(x)) ready_source(x, control) else of_texts(x)
}

#' @export
print.netbag_source <- function(x, ...) {
  about <- x$about
  alphabet <- about$alphabet
  width <- alphabet$vector_width
  ids <- function(range) {
    if (range$end == 0) "empty" else sprintf("ids from %.0f to %.0f", range$start, range$end - 1)
  }
  writeLines(c(
    paste("A netbag source of", counted(about$count, if (x$kind == "texts") "text" else "pair")),
    labelled(
      Files = if (!is.null(x$files)) quoted(x$files$path),
      Size = paste(bytes_text(about$bytes), if (is.null(x$files)) "in memory" else "in a cache"),
      Sources = if (x$kind == "pairs") {
        if (width > 0) paste("vectors of", width) else ids(alphabet$source_ids)
      },
      Targets = if (x$kind == "pairs") ids(alphabet$target_ids),
      `Left out` = left_out_text(about)
    )
  ))
  invisible(x)
}

left_out_text <- function(about) {
  parts <- c(
    if (about$too_long > 0) paste(counted(about$too_long, "example"), "over `max_length`"),
    if (about$skipped > 0) counted(about$skipped, "bad line")
  )
  if (length(parts) > 0) paste(parts, collapse = " and ")
}
