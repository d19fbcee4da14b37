#' @section Conditions:
#' Every error inherits from `netbag_error`, and has one of these classes.
#'
#' | Class | Cause |
#' |---|---|
#' | `netbag_error_option` | An option is unknown, out of range, or at odds with another |
#' | `netbag_error_data` | The data cannot be used |
#' | `netbag_error_argument` | A function was called wrongly |
#' | `netbag_error_diverged` | A loss or a gradient was not finite |
#' | `netbag_error_memory` | The work does not fit `memory_limit`, or an allocation failed |
#' | `netbag_error_io` | A file could not be read or written |
#' | `netbag_error_format` | A model or checkpoint is damaged, or is not netbag's |
#' | `netbag_error_engine` | The engine or device is missing, or cannot run the network |
#' | `netbag_error_busy` | The trainer or the checkpoint folder is in use |
#' | `netbag_error_callback` | A loss or batch function returned something unusable |
#' | `netbag_error_internal` | A fault in netbag |
#'
#' Warnings inherit from `netbag_warning`, and messages from `netbag_message`.
#' @keywords internal
#' @useDynLib netbag, .registration = TRUE
#' @importFrom rlang %||% %|%
"_PACKAGE"

# What the package remembers between calls.
the <- new.env(parent = emptyenv())

.onLoad <- function(libname, pkgname) {
  .Call(wrap__on_load)
  rlang::on_package_load("parsnip", register_engine())
}
