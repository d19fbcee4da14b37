# Strings and factors, whose labels reach the runtime in UTF-8.

# Whatever is not valid in its encoding keeps its bytes. enc2utf8() would turn it into escapes such as <e9>.
as_utf8 <- function(texts) {
  is_latin1 <- Encoding(texts) == "latin1"
  texts[is_latin1] <- enc2utf8(texts[is_latin1])
  if (!l10n_info()[["UTF-8"]]) {
    native <- which(Encoding(texts) == "unknown")
    converted <- iconv(texts[native], "", "UTF-8")
    texts[native[!is.na(converted)]] <- converted[!is.na(converted)]
  }
  texts
}

# Labels that are equal if and only if the runtime takes them to be.
as_bytes <- function(labels) {
  labels <- as_utf8(labels)
  Encoding(labels) <- "bytes"
  labels
}

# Levels are sorted by their bytes, so that a fit does not depend on the locale. They stay as the user
# spelt them.
as_factor <- function(column) {
  labels <- as.character(column)
  labels[is.na(column)] <- NA
  distinct <- unique(labels[!is.na(labels)])
  bytes <- as_bytes(distinct)
  sorted <- sort(unique(bytes), method = "radix")
  codes <- match(bytes, sorted)[match(labels, distinct)]
  structure(codes, levels = distinct[match(sorted, bytes)], class = "factor")
}

# The bridge reads declared encodings itself, and takes anything else for UTF-8.
for_runtime <- function(factor) {
  if (!l10n_info()[["UTF-8"]]) attr(factor, "levels") <- as_utf8(levels(factor))
  factor
}

# The classes of a fit's outcome, as its user spelt them.
classes_of <- function(fit) {
  fit$blueprint$classes %||% fit$about$classes
}
