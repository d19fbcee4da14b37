hidden <- net_sequential(net_dense(6), net_activation("tanh"))

fit_network <- function(network, data = simulated(), ...) {
  quick(y ~ ., data, network = network, hidden_units = NULL, ...)
}

test_that("net_mlp() is the shorthand's network, and the same blocks in sequence", {
  data <- simulated()
  shorthand <- quick(
    y ~ ., data,
    hidden_units = 6, activation = "tanh", dropout = 0.25, numeric_embedding = 3, stop_iter = 50
  )
  expect_same_fit(fit_network(net_mlp(6, "tanh", 0.25)), shorthand)
  blocks <- net_sequential(!!!list(hidden, net_dropout(0.25), net_output()))
  plain <- function(network) fitted(fit_network(network, inputs = "standardize"))
  expect_identical(plain(blocks), plain(net_mlp(6, "tanh", 0.25)))
})

for_each_engine("every block trains, and has its line in the summary", function(engine) {
  network <- net_sequential(
    net_embedding("f", 2),
    net_branches(
      numbers = net_sequential(net_scale(0.5), hidden),
      both = net_branches(one = hidden, other = hidden, .join = "product"),
      .columns = list(numbers = c("a", "b")), .join = "sum"
    ),
    net_residual(net_layer_norm(), hidden, net_dropout(0.1)),
    net_branches(left = hidden, right = net_sequential()),
    if (engine == "torch") net_low_rank(8) else net_sequential()
  )
  fit <- fit_network(network, epochs = 100, control = netbag_control(engine = engine))
  expect_gt(summary(fit)$out_of_bag$r_squared, 0.7)
  layers <- summary(fit)$layers
  expect_contains(layers$name, c("embedding_1", "numbers.scale_1", "both.one.dense_1", "dropout_1"))
  expect_identical("low_rank_1" %in% layers$name, engine == "torch")
  expect_identical(layers$inputs[layers$name == "output"], 12)
})

test_that("a wrong block is refused where it is made", {
  expect_failure_of(net_dense(2.5), "option", "whole number")
  expect_failure_of(net_activation("swoosh"), "option", "swoosh")
  expect_failure_of(net_sequential(hidden, 8), "option", "block 2")
  expect_failure_of(net_branches(hidden), "option", "a name of its own")
  expect_failure_of(net_branches(a = hidden, .join = "mean"), "option", "mean")
  expect_failure_of(net_branches(a = hidden, .columns = list(b = "x")), "option", "`b`")
  expect_failure_of(net_hemispheres(list("a", "b")), "option", "a name of its own")
  expect_failure_of(net_hemispheres(list(g = 1:2)), "option", "`g` must hold column names")
  expect_failure_of(net_hemispheres(list(g = "a"), list(h = "t")), "option", "`h`")
  expect_failure_of(net_hemispheres(list(.intercept = "a")), "option", "`.intercept`")
})

test_that("a wrong shape is refused before training, by the block's name", {
  narrowing <- net_sequential(hidden, net_residual(net_dense(5)))
  expect_failure_of(fit_network(narrowing), "option", "residual_1")
  expect_failure_of(fit_network(net_embedding("a", 2)), "option", "`a` is not a factor")
  expect_failure_of(fit_network(net_hemispheres(list(g = c("a", "b")))), "option", "`f`")
})

test_that("a network prints the sizes that are known", {
  network <- net_sequential(net_dense(40), net_activation("relu"), net_dense(30))
  expect_output(print(network), "dense_1 +\\? +40 +\\?.*relu +40 +40 +0.*dense_2 +40 +30 +1,230")
  known <- "dense_1 +4 +40 +200.*output +30 +3 +93.*1,523 parameters"
  expect_output(print(network, iris[1:4], iris$Species, inputs = "standardize"), known)
  expect_output(print(net_density(8, 4)), "volatility.dense_1 +8 +4 +36")
  hemispheres <- net_hemispheres(list(`50% {é}` = c("a", "b")), list(`50% {é}` = "t"), 8)
  expect_output(print(hemispheres), "50% \\{é\\}.state.output +8 +1 +9")
  expect_failure_of(print(network, family = "poisson"), "argument", "without `predictors`")
})

test_that("a network that fits only some predictors still prints its blocks", {
  network <- net_residual(net_dense(4), net_activation("relu"))
  expect_output(print(network), "residual\n  dense 4\n  activation relu.*Give `predictors`")
  expect_output(print(network, iris[1:4], inputs = "standardize"), "25 parameters")
})

test_that("a printed network has the parameters of its fit", {
  data <- simulated()
  network <- net_sequential(net_embedding("f", 2), hidden, net_layer_norm())
  fit <- fit_network(network, data)
  expect_output(print(network, data[1:3]), paste(summary(fit)$parameters, "parameters"))
})

test_that("nesting has a limit, and what is within it predicts and is saved", {
  nested <- function(depth) Reduce(
    function(inner, at) net_residual(inner), seq_len(depth), net_activation("tanh")
  )
  expect_failure_of(nested(40), "option", "nested more than 64 deep")
  fit <- quick(mpg ~ ., mtcars, network = nested(20), hidden_units = NULL)
  path <- withr::local_tempfile()
  netbag_save(fit, path)
  expect_identical(predict(netbag_load(path), mtcars), predict(fit, mtcars))
})
