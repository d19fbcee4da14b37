#' Fit again with other arguments, or get a fit's formula
#'
#' `update()` repeats the call that made a fit, with changes. As for [lm()], the data is looked up
#' again by its name. `formula()` gives the formula, with any `.` written out.
#'
#' @param object,x A fit from [netbag()].
#' @param formula. Changes to the formula: see [update.formula()].
#' @param ... For `update()`, arguments of [netbag()] to add or replace, or as `NULL`, to remove.
#' @param evaluate Whether to fit, or only to return the call.
#' @return `update()` returns a fit, and `formula()` a formula.
#' @examples
#' fit <- netbag(mpg ~ ., data = mtcars, times = 5)
#' formula(update(fit, . ~ . - wt, times = 10))
#' @importFrom stats update
#' @export
update.netbag <- function(object, formula., ..., evaluate = TRUE) { # nolint: object_name_linter.
  call <- object$blueprint$call
  if (is.null(call)) fail("argument", "this fit does not hold its call: use netbag() again")
  changes <- rlang::enexprs(...)
  if (length(changes) > 0 && !rlang::is_named(changes)) {
    fail("option", "every option must be named, as in `times = 100`")
  }
  for (name in names(changes)) call[[name]] <- changes[[name]]
  if (!missing(formula.)) {
    # The new terms may use the caller's variables, and the old ones use what the fit kept.
    old <- formula(object)
    kept <- if (!identical(environment(old), topenv(environment(old)))) as.list(environment(old))
    call$formula <- update(old, formula.)
    environment(call$formula) <- list2env(as.list(kept), parent = parent.frame())
  }
  if (!evaluate) {
    return(call)
  }
  dropped <- names(call)[vapply(call, identical, NA, not_kept)]
  if (length(dropped) > 0) fail("argument", "give ", quoted(dropped), " again, as the fit did not keep that")
  eval(call, parent.frame())
}

#' @rdname update.netbag
#' @importFrom stats formula
#' @export
formula.netbag <- function(x, ...) {
  blueprint <- x$blueprint
  if (is.null(blueprint$outcomes)) fail("argument", "this fit was not made from a formula")
  outcomes <- unname(blueprint$outcomes)
  left <- blueprint$written$left %||%
    if (length(outcomes) == 1) outcomes[[1]] else as.call(c(quote(cbind), outcomes))
  as_term <- function(label) if (label %in% names(blueprint$computed)) str2lang(label) else as.symbol(label)
  offsets <- lapply(blueprint$written$offsets %||% blueprint$formula_offsets, function(x) call("offset", x))
  right <- Reduce(function(sum, term) call("+", sum, term), c(lapply(blueprint$labels, as_term), offsets))
  rlang::new_formula(left, right, env = blueprint$scope$env %||% blueprint$outcome_scope$env)
}

not_kept <- as.symbol("<not kept>")

# The call without the data and the environments that do.call() or parsnip may have put in it.
lean_call <- function(call) {
  call <- without_values(call)
  call[[1]] <- quote(netbag::netbag)
  call
}

without_values <- function(part) {
  if (rlang::is_quosure(part)) {
    return(without_values(rlang::quo_get_expr(part)))
  }
  if (is.call(part)) {
    # A long formula is nested too deeply to walk, and holds no values.
    pieces <- as.list(unclass(part))
    is_code <- rlang::is_call(part, c("~", "function"))
    return(as.call(if (is_code) pieces[seq_len(min(3, length(pieces)))] else lapply(pieces, without_values)))
  }
  is_short <- is.atomic(part) && length(part) <= 10 && is.null(dim(part))
  is_option <- inherits(part, c("netbag_network", "netbag_control"))
  if (is.symbol(part) || is.null(part) || is_short || is_option) part else not_kept
}
