# Starts daemons on local sockets. Each logs every part that it trains, and each arrival of data.
local_daemons <- function(count, ..., frame = parent.frame()) {
  libraries <- paste(.libPaths(), collapse = .Platform$path.sep)
  withr::local_envvar(R_LIBS = libraries, R_TESTS = "", .local_envir = frame)
  folder <- withr::local_tempdir(.local_envir = frame)
  mirai::daemons(count, ...)
  withr::defer(mirai::daemons(0), frame)
  on_daemons("hold_shared", bquote(if (!is.null(key)) .(log_line(folder, "data"))))
  threads <- quote(paste("threads", settle_control(job$control)$threads))
  on_daemons("growth", log_line(folder, threads))
  function() unname(lapply(list.files(folder, full.names = TRUE), readLines))
}

log_line <- function(folder, text) {
  bquote(write(.(text), file.path(.(folder), Sys.getpid()), append = TRUE))
}

# Has every daemon run `code` on entering one of netbag's functions.
on_daemons <- function(name, code) {
  tracing <- bquote(trace(.(name), quote(.(code)), print = FALSE, where = asNamespace("netbag")))
  testthat::expect_identical(unique(unlist(mirai::everywhere(tracing)[])), name)
}

# A daemon kills itself on being given the member with one of these indices, once for each.
die_at <- function(deadly, frame = parent.frame()) {
  folder <- withr::local_tempdir(.local_envir = frame)
  on_daemons("train_part", bquote(
    if (indices[1] %in% .(deadly) && dir.create(file.path(.(folder), indices[1]), FALSE)) {
      tools::pskill(Sys.getpid(), tools::SIGKILL)
    }
  ))
}

trained <- function(log) sum(unlist(log()) != "data")

data <- simulated()
sized <- function(times, ...) quick(y ~ ., data, times = times, ...)

test_that("fits and growth over two daemons are identical to local ones", {
  density <- function() {
    sized(
      5,
      hidden_units = NULL, network = net_density(8, 4), new_data = data[1:4, ], weights = b,
      resample = resample_blocks(6), control = netbag_control(keep = "predictions", threads = 2)
    )
  }
  drawn <- function() {
    withr::with_seed(3, list(quick(f ~ ., data, times = NULL, seed = NULL), runif(1)))
  }
  gapped <- c(sized(2), sized(2, first_member = 6))
  local <- list(sized(70), density(), drawn(), sized(9))
  log <- local_daemons(2)
  expect_same_fit(sized(70), local[[1]])
  expect_identical(lapply(log(), unique), rep(list(c("data", "threads 1")), 2))
  expect_identical(c(trained(log), length(unlist(log()))), c(70L, 72L))
  expect_same_fit(netbag_grow(gapped, data, 5), local[[4]])
  expect_identical(trained(log), 75L)
  expect_same_fit(density(), local[[2]])
  expect_identical(sum(unlist(log()) == "threads 2"), 3L)
  spread <- drawn()
  expect_same_fit(spread[[1]], local[[3]][[1]])
  expect_identical(spread[[2]], local[[3]][[2]])
  released <- mirai::everywhere(is.null(asNamespace("netbag")$the$shared))[]
  expect_identical(unlist(released), c(TRUE, TRUE))
})

test_that("killing a daemon loses no finished member, and so does killing the last", {
  local <- sized(20)
  log <- local_daemons(2)
  die_at(7)
  expect_same_fit(expect_no_warning(sized(20)), local)
  expect_identical(c(trained(log), mirai::info()[["connections"]]), c(20L, 1L))
  die_at(12)
  expect_warning(fit <- sized(20), "trains 8 members", class = "netbag_warning_daemons")
  expect_same_fit(fit, local)
  expect_message(fit <- sized(20), "no daemon takes work", class = "netbag_message_local")
  expect_same_fit(fit, local)
})

test_that("daemons without a dispatcher work, also when one dies or lacks the data", {
  local <- sized(12)
  log <- local_daemons(2, dispatcher = FALSE)
  on_daemons("train_part", quote(if (indices[1] == 3) the$shared <- NULL))
  expect_same_fit(sized(12), local)
  expect_gt(sum(unlist(log()) == "data"), 2)
  die_at(5)
  expect_same_fit(sized(12), local)
})

test_that("what needs this process's files runs here, and daemons' errors keep their class", {
  fit <- sized(2)
  log <- local_daemons(1)
  for (option in c("keep", "checkpoint")) {
    control <- do.call(netbag_control, stats::setNames(list(withr::local_tempdir()), option))
    expect_message(kept <- sized(2, control = control), option, class = "netbag_message_local")
    expect_identical(predict(kept, data), predict(fit, data))
  }
  expect_length(log(), 0)
  expect_failure_of(netbag_grow(fit, data[-1, ], 2), "data", "not the data")
  expect_failure_of(sized(2, control = netbag_control(memory_limit = 100)), "memory", "100")
  expect_failure_of(sized(2, optimizer = "sgd", learn_rate = 1e30), "diverged", "all 2 members")
  expect_same_fit(sized(2), fit)
})

test_that("an interrupt keeps what has come back, frees the daemons, and growing completes it", {
  local <- sized(10)
  log <- local_daemons(1)
  mark <- file.path(withr::local_tempdir(), "interrupted")
  on_daemons("train_part", bquote(if (indices[1] == 4 && dir.create(.(mark), FALSE)) Sys.sleep(60)))
  # No signal is sent, since a suite that was started in the background would ignore it.
  take <- take_part
  local_mocked_bindings(take_part = function(pool, ...) {
    take(pool, ...)
    trained <<- pool$trained
  })
  count <- working_daemons
  trained <- 0
  local_mocked_bindings(working_daemons = function() {
    if (trained == 4 && dir.exists(mark)) {
      trained <<- 0
      rlang::interrupt()
    }
    count()
  })
  expect_warning(
    cut <- tryCatch(sized(10), netbag_interrupt = function(condition) condition$fit),
    "4 members finished"
  )
  expect_true(summary(cut)$interrupted)
  local_mocked_bindings(working_daemons = count)
  expect_same_fit(netbag_grow(cut, data, 6), local)
})

test_that("a progress bar counts the members", {
  local_daemons(1)
  withr::local_options(cli.progress_show_after = 0, cli.progress_clear = FALSE)
  shown <- capture_messages(sized(3, control = netbag_control(progress = TRUE)))
  expect_match(shown, "/3 members", all = FALSE)
})

test_that("loading and fitting loads none of the optional packages", {
  loaded <- callr::r(function() {
    netbag::netbag(mpg ~ ., mtcars, times = 2, epochs = 2)
    loadedNamespaces()
  })
  expect_length(intersect(loaded, c("mirai", "parsnip", "ggplot2")), 0)
})

test_that("fits complete when a busy daemon dies before the data reaches it", {
  local <- sized(6)
  local_daemons(2)
  mirai::mirai({
    Sys.sleep(2)
    tools::pskill(Sys.getpid(), tools::SIGKILL)
  })
  for (again in 1:2) {
    fit <- suppressWarnings(suppressMessages(sized(6)), classes = "netbag_warning_daemons")
    expect_same_fit(fit, local)
  }
})

test_that("the members of a sequence model are spread too, and its test share is scored", {
  skip_without_torch()
  texts <- text_corpus(texts = state.name)
  fit <- function(times) {
    netbag(
      texts,
      network = net_mlstm(8, 4), steps = 3, times = times, seed = 1, resample = resample_split(c(3, 1, 1)),
      control = netbag_control(threads = 1)
    )
  }
  local <- list(fit(1), fit(3))
  log <- local_daemons(2)
  expect_same_fit(fit(3), local[[2]])
  expect_same_fit(netbag_grow(local[[1]], texts, 2, control = netbag_control(threads = 1)), local[[2]])
  expect_identical(trained(log), 5L)
  expect_gt(summary(local[[2]])$test$loss, 0)
})
