#' Out-of-bag predictions and residuals
#'
#' Each training row is predicted by the members that left it out, at an epoch chosen without it, so
#' these are as honest as predictions for new rows.
#'
#' @param object A fit from [netbag()].
#' @param ... Must be empty.
#' @return A vector with an element for each row of the training data, or a matrix with a column for
#'   each class or outcome. For classes, fitted values are probabilities, and residuals are 0 or 1
#'   less those. A row that was dropped, or was never out of bag, is `NA`.
#' @examples
#' set.seed(1)
#' fit <- netbag(mpg ~ ., data = mtcars, times = 20)
#' cor(fitted(fit), mtcars$mpg)
#' sqrt(mean(residuals(fit)^2))
#' @importFrom stats fitted predict residuals
#' @export
fitted.netbag <- function(object, ...) {
  check_no_dots(...)
  classes <- object$about$classes
  answer <- ask(object, list(type = if (is.null(classes)) "numeric" else "prob"))
  if (length(answer$columns) == 1) {
    return(answer$numbers)
  }
  columns <- classes %||% object$about$outcomes
  matrix(answer$numbers, ncol = length(columns), dimnames = list(NULL, columns))
}

#' @rdname fitted.netbag
#' @export
residuals.netbag <- function(object, ...) {
  check_no_dots(...)
  outcome <- observed(object)
  if (is.factor(outcome)) outcome <- as_design(outcome, levels(outcome))
  outcome - fitted(object)
}

# The training outcome: a vector, a factor, or a matrix of several. NA for a row that was not used.
observed <- function(fit) {
  numbers <- runtime("observed", list(model = model_of(fit)))$payload
  outcomes <- fit$about$outcomes
  if (length(outcomes) > 1) {
    return(matrix(numbers, ncol = length(outcomes), byrow = TRUE, dimnames = list(NULL, outcomes)))
  }
  if (is.null(fit$about$classes)) numbers else as_classes(numbers, fit)
}

#' The members' learning curves
#'
#' @param fit A fit from [netbag()].
#' @return A tibble with a row for each validation of each member: `member`, `epoch`, `step`,
#'   `train_loss` and `valid_loss`. Losses are on the standardised outcome. `valid_loss` is `NA` for
#'   a member with no out-of-bag rows. A fit of sequences also has rows for the steps between validations.
#' @examples
#' netbag_history(netbag(mpg ~ ., data = mtcars, times = 2, epochs = 3))
#' @export
netbag_history <- function(fit) {
  check_fit(fit, sequences = TRUE)
  reply <- runtime("history", list(model = model_of(fit)))
  history <- table_of(reply$payload, reply$value)
  history$member <- as.integer(history$member)
  history$epoch <- as.integer(history$epoch)
  history
}
