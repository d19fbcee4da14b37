spellings <- function() {
  utf8 <- "Z\u00fcrich"
  latin1 <- iconv(utf8, "UTF-8", "latin1")
  declared <- function(text, encoding) `Encoding<-`(text, encoding)
  list(
    utf8 = utf8, latin1 = latin1, undeclared = declared(utf8, "unknown"), bytes = declared(utf8, "bytes"),
    undeclared_latin1 = declared(latin1, "unknown")
  )
}

cities <- function(first) {
  data.frame(city = rep(c(first, "Bern", "Zug"), 20), y = rep(1:3, 20) + sin(1:60) / 10)
}

test_that("labels fit and predict in every encoding, declared or not", {
  for (locale in c(Sys.getlocale("LC_CTYPE"), "C")) {
    withr::local_locale(c(LC_CTYPE = locale))
    fit <- quick(y ~ city, cities(spellings()$utf8))
    expected <- predict(fit, cities(spellings()$utf8))
    for (name in names(spellings())) {
      data <- cities(spellings()[[name]])
      expect_identical(expect_silent(predict(quick(y ~ city, data), data)), expected, label = name)
      if (name != "undeclared_latin1") {
        expect_identical(expect_silent(predict(fit, data)), expected, label = name)
      }
      classifier <- quick(city ~ y, data)
      classes <- levels(predict(classifier, data)$.pred_class)
      expect_identical(charToRaw(classes[3]), charToRaw(data$city[1]), label = name)
      expect_identical(netbag_importance(classifier, data)$variable, "y")
    }
  }
})

test_that("a file from read.csv() can be fitted", {
  path <- withr::local_tempfile()
  writeLines(c("city,y", paste0(c("Z\u00fcrich", "Bern"), ",", 1:20)), path, useBytes = TRUE)
  expect_identical(nobs(quick(y ~ city, read.csv(path))), 20L)
})

test_that("a level that is a number is matched however R writes it", {
  data <- data.frame(code = rep(c(400000L, 7L, 100000L), 20), a = sin(1:60), y = 1:3)
  as_doubles <- transform(data, code = as.double(code))
  as_text <- transform(data, code = as.character(code))
  for (formula in c(y ~ code, y ~ code:a)) {
    fit <- quick(formula, as_text)
    expect_identical(expect_silent(predict(fit, as_doubles)), predict(fit, as_text))
  }
  fit <- quick(y ~ factor(code), as_doubles)
  expect_identical(expect_silent(predict(fit, data)), predict(fit, as_doubles))
  expect_warning(predict(quick(y ~ code, as_text), data.frame(code = "07")), '"07"')
})

test_that("unseen levels in many columns give one warning", {
  data <- data.frame(matrix(rep(c("a", "b", "b", "a", "a"), 28), 20), y = 1:20)
  new <- data.frame(matrix("c", 1, 7))
  for (fit in list(quick(y ~ ., data), quick(recipes::recipe(y ~ ., data), data))) {
    warnings <- capture_warnings(predict(fit, new))
    expect_length(warnings, 1)
    expect_match(warnings, "`X1`.*`X7`")
  }
})

test_that("an effects plot has every level, on its own panel", {
  ames <- modeldata::ames[c("Neighborhood", "Overall_Cond", "Sale_Price")]
  effects <- netbag_effects(quick(Sale_Price ~ ., ames), ames)
  withr::local_pdf(NULL)
  built <- ggplot2::ggplot_build(plot(effects))
  for (panel in 1:2) {
    axis <- ggplot2::get_guide_data(built, "x", panel)
    expect_identical(axis$.label, effects$category[effects$variable == names(ames)[panel]])
  }
  expect_false(plot(effects)$scales$get_scales("x")$guide$params$check.overlap)
})
