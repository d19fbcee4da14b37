# The files in tests/fixtures/models were saved by earlier versions, and must go on giving their
# answers. Instruction sets differ in rounding.

withr::local_dir("../fixtures/models")
asking <- new.env()
source("answers.R", asking)

ensemble_answers <- function(fit, case, ...) {
  sapply(names(case$answers), asking$ensemble_answer, fit = fit, ..., simplify = FALSE)
}

open_fit <- function(case) {
  open <- if (endsWith(case$file, ".rds")) readRDS else netbag::netbag_load
  fit <- open(case$file)
  testthat::expect_output(print(summary(fit)), "members")
  ensemble_answers(fit, case)
}

openers <- list(
  ensemble = open_fit,
  r_fit = open_fit,
  folder = function(case) {
    fit <- netbag::netbag_load(file.path(case$file, "fit.safetensors"))
    ensemble_answers(fit, case, control = netbag::netbag_control(keep = case$file))
  },
  trainer = function(case) asking$trainer_answers(netbag::trainer_load(case$file)),
  r_trainer = function(case) asking$trainer_answers(readRDS(case$file)),
  sequences = function(case) {
    testthat::skip_if(!nzchar(Sys.getenv("LIBTORCH")), "LIBTORCH is not set")
    asking$sequence_answers(netbag::netbag_load(case$file), case$asked)
  },
  checkpoint = function(case) {
    copy <- withr::local_tempdir()
    file.copy(dir(case$file, full.names = TRUE), copy)
    ensemble_answers(asking$checkpointed_fit(case$options, case$rows, checkpoint = copy), case)
  }
)

for (case in lapply(readLines("expected.jsonl"), jsonlite::fromJSON, simplifyMatrix = FALSE)) {
  test_that(paste(case$file, "gives its answers"), {
    expect_equal(openers[[case$kind]](case), case$answers, tolerance = 1e-4)
  })
}
