#' Fit a bootstrapped ensemble of neural networks
#'
#' Each member trains on its own resample of the rows, and stops early on the rows that it left out.
#' Those rows also give honest [fitted()][fitted.netbag] values and prediction intervals. The fit is
#' plain R data, so [saveRDS()] works on it.
#'
#' @param formula A formula. Terms may be transformed (`log(x)`, `poly(x, 2)`), multiplied (`a:b`)
#'   or an `offset()`. Write several outcomes as `cbind(a, b)` or `a + b`.
#' @param data A data frame.
#' @param x A data frame or numeric matrix of predictors, a recipe, or a source of sequences from
#'   [text_corpus()] or [sequence_pairs()]: see [net_transformer()].
#' @param y The outcome: a vector, or a matrix or data frame of several numeric outcomes.
#' @param ... Named options, from the sections below. One that is absent or `NULL` takes its
#'   default, which may depend on the size of the data: [summary()][summary.netbag] shows what a fit
#'   used. An option that is unknown, or that would have no effect, is an error.
#'
#' @section Ensemble:
#' \describe{
#'   \item{`times`}{The number of members.}
#'   \item{`resample`}{Each member's rows: see [resample].}
#'   \item{`seed`}{A whole number. Without it one is drawn from R's generator, so [set.seed()]
#'     works. On the fused engine a seed gives the same fit on any number of threads.}
#'   \item{`first_member`}{The number of the first member, to fit one part of a larger ensemble.}
#'   \item{`control`}{How to run: see [netbag_control()].}
#'   \item{`new_data`}{The rows to predict, when the control has `keep = "predictions"`.}
#' }
#'
#' @section Outcome:
#' \describe{
#'   \item{`family`}{`"gaussian"`, `"laplace"`, `"huber"`, `"quantile"`, `"binomial"`,
#'     `"multinomial"`, `"poisson"`, `"negative_binomial"`, `"gamma"` (log link) or
#'     `"heteroscedastic"` (a mean and a standard deviation), or a [family] object with the same
#'     link. The default is gaussian for numbers, and binomial or multinomial for a factor, a
#'     character vector or a logical.}
#'   \item{`weights`}{Case weights: a vector, or a column of the data, bare or as a string. A column
#'     of hardhat's case weights is used without being named.}
#'   \item{`offset`}{Added to the network's output on the scale of the link: a vector, a column, or
#'     an expression in the columns, which [predict()][predict.netbag] computes again.}
#'   \item{`quantile_levels`}{The levels that the quantile family fits.}
#'   \item{`huber_delta`}{Where Huber's loss turns linear, in standard deviations of the outcome
#'     without its outliers.}
#' }
#' A column that is itself named as `weights`, `offset` or the groups of [resample_groups()] is left
#' out of `x`, and of the `.` in a formula. One inside an expression, as in `offset = log(e)` or
#' `offset(log(e))`, stays a predictor: write `y ~ . - e` to leave it out.
#'
#' @section Network:
#' \describe{
#'   \item{`hidden_units`}{The width of each hidden layer. `integer()` gives a linear model.}
#'   \item{`activation`}{`"relu"`, `"selu"`, `"elu"`, `"gelu"`, `"silu"`, `"mish"`, `"tanh"`,
#'     `"sigmoid"`, `"softplus"`, `"abs"`, `"sin"` or `"linear"`. The default is `"mish"`, or with
#'     `inputs = "standardize"`, `"relu"`.}
#'   \item{`dropout`}{The share of hidden units that each training step drops.}
#'   \item{`network`}{A network from the `net_*()` functions, in place of those three.}
#'   \item{`inputs`}{`"auto"` scales predictors robustly, clips them softly and learns a scale for
#'     each. `"standardize"`, the default for a linear network, only centres and scales.}
#'   \item{`numeric_embedding`}{The number of learnt periodic features for each numeric predictor.
#'     With neither it nor `network`, each gets learnt piecewise-linear curves in their place.}
#'   \item{`pilot_variance`}{The mean variance that a density network is held to, in place of its
#'     pilot ensemble's error.}
#' }
#'
#' @section Training:
#' \describe{
#'   \item{`epochs`}{The most passes over a member's rows.}
#'   \item{`steps`}{The most steps, for when an epoch is long.}
#'   \item{`batch_size`}{The rows in a step. `Inf` takes them all.}
#'   \item{`optimizer`}{`"adamw"`, `"adam"` or `"sgd"`.}
#'   \item{`learn_rate`, `schedule`, `warmup`}{The learning rate; `"constant"`, `"cosine"`,
#'     `"exponential"` or `"cyclic"`; and the steps over which the rate first climbs from zero.}
#'   \item{`momentum`, `beta2`}{SGD's momentum or Adam's first beta, and Adam's second.}
#'   \item{`penalty`}{Weight decay: decoupled for AdamW, and an L2 penalty otherwise.}
#'   \item{`gradient_clip`}{The most that the gradient's Euclidean norm may be.}
#'   \item{`stop_iter`, `tol`}{A member stops after `stop_iter` epochs in which its out-of-bag
#'     loss fell by less than the share `tol`, and goes back to its best weights. `Inf` never
#'     stops, and still keeps the best weights. With neither `stop_iter` nor `network`, a member
#'     also stops once that loss climbs steadily.}
#'   \item{`validate_every`}{The steps between validations, in place of one each epoch.}
#' }
#'
#' @section Data:
#' Strings and ordered factors are treated as factors. Logicals, dates, times and durations are
#' treated as numbers. A missing predictor is imputed and marked for the network, and a constant one
#' has no influence. A row with a missing outcome is dropped with a message. An infinite value is an
#' error. So is an outcome of strings that are all numbers, or mostly distinct: use [as.numeric()] or
#' [factor()].
#'
#' A column with a class is read through its own methods, or refused. New data is converted to the units
#' of training, and the geometry of an sf data frame is left out.
#'
#' Copied rows are merged, so that none is left out while its copy trains. Whole-number weights count
#' rows: a frequency table gives the fit of its expanded rows. Identical rows stay separate where
#' chance explains them, as when every column has few values.
#'
#' A term's summaries of the rows, as in `I(x - mean(x))`, keep their values from training. A term or a
#' step that reads other rows, such as a lag, is refused: make it a column of the data. One that
#' makes predictors from the outcome, such as `ave(y, g)`, leaves the fit without out-of-bag results or
#' intervals.
#'
#' A recipe's step on the outcome needs `skip = TRUE`, and predictions are then on the new scale.
#' A step that reorders the rows needs it too, and cannot go with `weights`, `offset` or groups.
#'
#' @return A fit of class `netbag`. It holds the training outcomes, but no predictors.
#' @seealso [predict.netbag()], [fitted.netbag()], [plot.netbag()], [netbag_save()],
#'   [netbag_plan()], [netbag_interrupted()]
#' @examples
#' set.seed(1)
#' fit <- netbag(mpg ~ ., data = mtcars, times = 20)
#' fit
#' predict(fit, mtcars[1:3, ], type = "pred_int", level = 0.9)
#'
#' netbag(iris[1:4], iris$Species, times = 10, hidden_units = 16)
#'
#' netbag(breaks ~ wool + tension, data = warpbreaks, family = "poisson", times = 10)
#' @export
netbag <- function(x, ...) {
  UseMethod("netbag", x_or_formula(x, ...))
}

#' @export
netbag.default <- function(x, ...) {
  run_job(as_job(x, ...), match.call())
}

#' @rdname netbag
#' @export
netbag.formula <- function(formula, data = NULL, ...) {
  run_job(as_job(formula, data, ...), match.call())
}

#' @rdname netbag
#' @export
netbag.data.frame <- function(x, y, ...) {
  run_job(as_job(x, y, ...), match.call())
}

#' @rdname netbag
#' @export
netbag.matrix <- netbag.data.frame

#' @rdname netbag
#' @export
netbag.recipe <- function(x, data, ...) {
  run_job(as_job(x, data, ...), match.call())
}
