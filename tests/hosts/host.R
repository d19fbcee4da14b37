# R's side of test_hosts.py, which describes the arguments and the files.

library(netbag)

arguments <- commandArgs(trailingOnly = TRUE)
data <- as.data.frame(matrix(readBin(arguments[2], "double", 4 * 120), ncol = 4))
names(data) <- c("a", "gr\u00f6\u00dfe %s", "town", "y")
data$town <- factor(data$town, levels = 0:2, labels = c("x", "y", "z"))

if (arguments[1] == "fit") {
  netbag_save(netbag(data[1:3], data$y, times = 3, epochs = 8, seed = -42), arguments[3])
} else if (arguments[1] == "transform") {
  names(data)[2] <- "b"
  recipe <- recipes::step_normalize(recipes::recipe(y ~ a + b, data), "a")
  netbag_save(netbag(recipe, data, times = 1, epochs = 1), arguments[3])
  netbag_save(netbag(y ~ exp(a) + b, data, times = 1, epochs = 1), arguments[4])
} else {
  output <- file("/dev/stdout", "wb", raw = TRUE)
  for (path in arguments[-(1:2)]) {
    writeBin(c(t(predict(netbag_load(path), data, type = "members"))), output)
  }
  close(output)
}
