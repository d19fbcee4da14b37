skip_without_torch()
withr::local_envvar(R_USER_CACHE_DIR = withr::local_tempdir())

words <- rep(c("caf\u00e9 noir", "th\u00e9 vert"), 20)
tiny_mlstm <- net_mlstm(16, 4, window = 16)
tiny_transformer <- net_transformer(16, 2, 1, 32, dropout = 0)

fit_words <- function(source = text_corpus(texts = words), ..., steps = 4, seed = 1) {
  netbag(source, network = tiny_mlstm, steps = steps, batch_size = 4, learn_rate = 0.03, seed = seed, ...)
}

writer <- fit_words(steps = 200)

test_that("an mLSTM learns texts, scores them and continues them", {
  score <- netbag_evaluate(writer, words)
  expect_named(score, c("loss", "bits_per_byte", "tokens", "sequences"))
  expect_lt(score$bits_per_byte, 0.7)
  expect_equal(score$bits_per_byte, score$loss / log(2))
  expect_identical(score$tokens, sum(nchar(words, "bytes") + 1))
  expect_identical(netbag_evaluate(writer, text_corpus(texts = words)), score)
  expect_identical(netbag_generate(writer, c(a = "ca", b = "th")), c(a = "f\u00e9 noir", b = "\u00e9 vert"))
})

test_that("sampling follows set.seed(), and only sampling draws from it", {
  draw <- function(seed) withr::with_seed(seed, netbag_generate(writer, rep("", 5), temperature = 3))
  expect_identical(draw(1), draw(1))
  expect_false(identical(draw(1), draw(2)))
  expect_true(all(validUTF8(draw(1))))
  withr::local_seed(1)
  state <- .Random.seed
  netbag_generate(writer)
  expect_identical(.Random.seed, state)
})

test_that("a dense ensemble classifies embeddings", {
  features <- predict(writer, words, type = "embedding")
  expect_identical(dim(features), c(40L, 16L))
  expect_equal(features[1, ], features[3, ], tolerance = 1e-5)
  classifier <- netbag(features, factor(words), times = 3, resample = resample_none(), seed = 1)
  expect_identical(as.character(predict(classifier, features)$.pred_class), words)
})

test_that("a Transformer learns from ids or vectors, and decodes", {
  targets <- rep(list(c(3L, 0L), 5L, integer()), 10)
  ids <- rep(list(1:2, 2:1, 0L), 10)
  for (sources in list(ids, lapply(ids, function(id) diag(3)[id + 1, , drop = FALSE]))) {
    pairs <- sequence_pairs(sources, targets)
    fit <- netbag(pairs, network = tiny_transformer, epochs = 150, learn_rate = 0.01, seed = 1)
    expect_identical(netbag_generate(fit, sources[1:3]), targets[1:3])
    expect_named(netbag_evaluate(fit, pairs), c("loss", "tokens", "sequences"))
  }
  expect_output(print(fit), "Transformer.*30 pairs: 27 for training, 3 for validation")
  expect_failure_of(netbag_generate(fit, "a"), "data", "not texts")
  expect_failure_of(netbag_evaluate(fit, sources), "data", "no targets")
  expect_failure_of(predict(fit, sources), "argument", "only an mlstm")
  expect_failure_of(sequence_pairs(c("ab", "cd"), c("ba", "dc")), "argument", "lists of ids")
})

test_that("a fit describes itself", {
  fit <- fit_words(resample = resample_split(c(2, 1, 1)))
  expect_s3_class(fit, "netbag")
  expect_output(print(fit), "mLSTM.*20 for training.*Validation: .*bits per byte.*Test")
  expect_output(print(summary(fit)), "steps 4")
  expect_identical(netbag_history(fit)$step, c(1, 2, 3, 4))
  expect_identical(nobs(fit), 40)
  expect_output(print(fit_words(resample = resample_none(), times = 2)), "2 members.*40 for training")
  expect_output(print(netbag_plan(text_corpus(texts = words), network = tiny_mlstm)), "Peak.*positions")
  expect_output(print(tiny_mlstm), "mlstm: hidden_units 16, embedding 4, window 16")
  skip_if_not_installed("ggplot2")
  expect_identical(ggplot2::autoplot(fit)$labels$x, "Step")
  withr::local_pdf(NULL)
  expect_no_warning(print(plot(fit)))
})

test_that("fits and sources survive files, and a source follows its file", {
  withr::local_dir(withr::local_tempdir())
  writeLines(words, "words.txt", useBytes = TRUE)
  saveRDS(list(writer, text_corpus("words.txt")), "both.rds")
  netbag_save(writer, "model")
  expect_identical(netbag_evaluate(netbag_load("model"), words), netbag_evaluate(writer, words))
  both <- readRDS("both.rds")
  folder <- getwd()
  withr::local_dir(tempdir())
  expect_identical(netbag_evaluate(both[[1]], both[[2]]), netbag_evaluate(writer, words))
  expect_same_fit(fit_words(both[[2]]), fit_words())
  writeLines("one", file.path(folder, "words.txt"))
  expect_identical(netbag_evaluate(writer, both[[2]])$sequences, 1)
})

test_that("fits grow and join into the fit of that many members", {
  whole <- fit_words(times = 3)
  expect_same_fit(netbag_grow(fit_words(), words, 2), whole)
  expect_same_fit(c(fit_words(times = 2), fit_words(first_member = 3)), whole)
  expect_failure_of(netbag_grow(whole, rev(words), 1), "data", "not the source")
  expect_failure_of(netbag_grow(whole, words, 1, weights = 1), "option", "applies to a table")
})

test_that("what applies only to tables says so", {
  table_fit <- quick(mpg ~ wt, mtcars)
  verbs <- list(fitted, residuals, tidy, glance, augment, netbag_terms, function(fit) c(table_fit, fit))
  for (verb in verbs) expect_failure_of(verb(writer), "argument", "a fit of a table")
  for (verb in list(netbag_importance, netbag_effects)) {
    expect_failure_of(verb(writer, mtcars), "argument", "a fit of a table")
  }
  expect_failure_of(predict(writer, "a", type = "prob"), "option", "netbag_generate()")
  expect_failure_of(netbag_generate(table_fit), "argument", "texts or pairs")
  expect_failure_of(fit_words(weights = 1), "option", "applies to a table")
  expect_failure_of(fit_words(resample = resample_groups(g)), "option", "a split or none")
  expect_failure_of(netbag(mpg ~ wt, mtcars, network = tiny_mlstm), "option", "mlstm")
})

test_that("a trainer steps on lists or texts, and survives saveRDS()", {
  trainer <- netbag_trainer(2, 5, network = tiny_transformer, learn_rate = 0.01, seed = 1)
  sources <- list(1:2, 2L)
  targets <- list(5:4, 0L)
  for (step in 1:60) trainer_step(trainer, sources, targets)
  revived <- unserialize(serialize(trainer, NULL))
  loss <- trainer_evaluate(trainer, sequence_pairs(sources, targets))
  expect_identical(trainer_evaluate(revived, sources, targets), loss)
  expect_identical(netbag_generate(revived, sources), targets)
  expect_failure_of(trainer_step(trainer, sources), "data", "no targets")
  expect_failure_of(trainer_step(trainer, list(3L), list(1L)), "data", "`source_size` is 2")

  trainer <- netbag_trainer(network = tiny_mlstm, learn_rate = 0.03, seed = 1)
  losses <- trainer_run(trainer, function() list(x = words[1:2]), steps = 20)
  expect_lt(losses[20], losses[1] / 2)
  expect_output(print(trainer), "sequences")
  expect_failure_of(predict(trainer, words), "argument", "netbag_generate()")
})
