#' Choose each member's rows
#'
#' The rows that a member does not train on are its out-of-bag rows. They stop it early, and give
#' [fitted()][fitted.netbag], the out-of-bag error and prediction intervals.
#'
#' * `resample_reweighted()`, the default, is a bootstrap by random weights. Each five members leave
#'   out a fifth of the rows in turn, and weigh the rest so that they vary as much as under
#'   `resample_bootstrap()`. They see more distinct rows, and so predict better.
#' * `resample_bootstrap()` draws as many rows as there are, with replacement.
#' * `resample_subsample()` draws a share of the rows without replacement.
#' * `resample_blocks()` draws a share of the blocks of consecutive rows, for time series.
#' * `resample_groups()` draws a share of the groups, for clustered data.
#' * `resample_split()` makes one random split, which all members share.
#' * `resample_inbag()` takes your own counts.
#' * `resample_none()` trains on every row for every epoch, and has no out-of-bag results.
#'
#' @param fraction The share of rows, blocks or groups to train on. The default is 0.8.
#' @param size The rows in a block.
#' @param groups A vector with each row's group, or a column of the data, bare or as a string. The
#'   column is then left out of the predictors.
#' @param proportions The shares of training, validation and (optionally) test rows. Test rows play
#'   no part in training or stopping. The out-of-bag metrics pool validation and test rows.
#' @param counts A rows x members matrix of how often each row is drawn.
#' @return A list of class `netbag_resample`, for the `resample` option of [netbag()].
#' @examples
#' netbag(mpg ~ ., data = mtcars, times = 5, resample = resample_blocks(4, fraction = 0.75))
#' netbag(weight ~ ., data = ChickWeight, times = 5, resample = resample_groups(Chick))
#' @name resample
NULL

new_resample <- function(type, ...) {
  structure(list(type = type, ...), class = "netbag_resample")
}

#' @rdname resample
#' @export
resample_reweighted <- function() {
  new_resample("reweighted")
}

#' @rdname resample
#' @export
resample_bootstrap <- function() {
  new_resample("bootstrap")
}

#' @rdname resample
#' @export
resample_subsample <- function(fraction = NULL) {
  new_resample("subsample", fraction = fraction)
}

#' @rdname resample
#' @export
resample_blocks <- function(size, fraction = NULL) {
  new_resample("blocks", size = size, fraction = fraction)
}

#' @rdname resample
#' @export
resample_groups <- function(groups, fraction = NULL) {
  if (missing(groups)) fail("option", "`groups` must be given")
  new_resample("groups", groups = rlang::enquo(groups), fraction = fraction)
}

#' @rdname resample
#' @export
resample_split <- function(proportions) {
  new_resample("split", proportions = proportions)
}

#' @rdname resample
#' @export
resample_inbag <- function(counts) {
  if (!is.matrix(counts) || !(is.numeric(counts) || is.logical(counts))) {
    fail("option", "`counts` must be a numeric matrix of rows x members")
  }
  new_resample("inbag", counts = if (is.logical(counts)) counts + 0L else counts)
}

#' @rdname resample
#' @export
resample_none <- function() {
  new_resample("none")
}

group_numbers <- function(groups) {
  if (is.null(groups) || !is.atomic(groups)) fail("option", "`groups` must be a vector")
  if (is.object(groups) && !is.factor(groups)) groups <- as_factor(with_methods(groups, "groups"))
  if (anyNA(groups)) fail("data", "`groups` is missing in row ", which(is.na(groups))[1])
  match(groups, unique(groups))
}
