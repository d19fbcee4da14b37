# netbag's defaults beside those of CatBoost and LightGBM, on tables of over 5,000 rows.
#
#     Rscript bench/tables.R PYTHON [FOLDER]
#
# A CSV file in the folder has an `outcome`, and a column `test` that is 1 in the rows to score. The
# error is the RMSE, or the root of the Brier score summed over classes.

accuracy <- new.env()
source("bench/accuracy.R", accuracy)
arguments <- commandArgs(trailingOnly = TRUE)

whole <- function(...) accuracy$dataset(..., rows = Inf)

# No default was chosen on these.
set_aside <- list(
  chicago = whole("modeldata", "Chicago", "ridership", "date"),
  check_times = whole("modeldata", "check_times", "check_time", "package"),
  lending_club = whole("modeldata", "lending_club", "Class"),
  stackoverflow = whole("modeldata", "stackoverflow", "Salary"),
  taxi = whole("modeldata", "taxi", "tip"),
  wa_churn = whole("modeldata", "wa_churn", "churn"),
  satellite = whole("mlbench", "Satellite", "classes")
)

write_table <- function(load, name) {
  data <- load()
  path <- file.path(tempdir(), paste0(name, ".csv"))
  test <- as.numeric(seq_along(data$y) %% 4 == 0)
  utils::write.csv(cbind(data$x, outcome = data$y, test), path, row.names = FALSE)
  path
}

compare <- function(path) {
  table <- utils::read.csv(path, stringsAsFactors = TRUE)
  x <- table[setdiff(names(table), c("outcome", "test"))]
  test <- table$test == 1
  control <- netbag::netbag_control(threads = 2)
  y <- table$outcome
  seconds <- system.time(
    predicted <- accuracy$with_netbag(x[!test, ], y[!test], x[test, ], seed = 1, control = control)
  )[["elapsed"]]
  error <- sqrt(mean(accuracy$squared_errors(predicted, y[test])))
  printed <- system2(arguments[1], c("bench/boosting.py", shQuote(path)), stdout = TRUE)
  peers <- utils::read.table(text = printed)
  c(
    error = error / peers[1, 1], lightgbm_error = peers[2, 1] / peers[1, 1],
    time = seconds / peers[1, 2], lightgbm_time = peers[2, 2] / peers[1, 2]
  )
}

report <- function(title, paths) {
  ratios <- t(vapply(paths, compare, numeric(4)))
  rownames(ratios) <- sub("[.].*", "", basename(paths))
  cat("\n", title, ", over CatBoost's figures\n", sep = "")
  print(round(rbind(ratios, `geometric mean` = apply(ratios, 2, accuracy$geometric_mean)), 3))
}

report("Set aside", unlist(Map(write_table, set_aside, names(set_aside))))
if (length(arguments) > 1) report("The folder", dir(arguments[2], "[.]csv([.]gz)?$", full.names = TRUE))
