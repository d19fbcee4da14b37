// The loss of some rows and its gradient, in float64 as on the host. A thread takes a row.

// What the rows are compared with.
struct Labels {
  const float *targets, *shifts, *row_weights;
  // The mean that a density network's variance is held to.
  double held_mean;
};

// Numbers for each output and row, `stride` floats from one output to the next.
struct Outputs {
  float *start;
  int stride;

  DEVICE float &at(int output, int row) const { return start[output * stride + row]; }
};

DEVICE double softmax_loss(Outputs logits, Outputs gradient, int row, int target, float weight) {
  float top = logits.at(0, row);
  for (int output = 1; output < OUTPUTS; output++) top = fmaxf(top, logits.at(output, row));
  double sum = 0;
  for (int output = 0; output < OUTPUTS; output++) sum += expf(logits.at(output, row) - top);
  const float share = float(1 / sum);
  for (int output = 0; output < OUTPUTS; output++) {
    gradient.at(output, row) = weight * (expf(logits.at(output, row) - top) * share - (output == target));
  }
  return top + log(sum) - logits.at(target, row);
}

// Writes the weighted gradient, with zeros for padding, and returns this thread's part of the weighted sum of
// losses. With HOLDS_MEAN, the rows must be the whole batch: see `HeldVariance` for the formulas.
DEVICE double score(const Labels &labels, const MicroBatch &batch, Outputs outputs, Outputs gradient) {
  const auto weight_of = [&](int row) { return row < batch.count ? labels.row_weights[batch.position(row)] : 0.f; };
  const auto statistic_of = [&](int row, double (&results)[2]) {
    const double output = outputs.at(HELD_OUTPUT, row);
    held_statistic(&output, results);
  };
  double variance_factor = 1, statistics = 0, own_terms = 0, losses = 0, statistic[2];
  if (HOLDS_MEAN) {
    double weights = 0;
    for (int row = threadIdx.x; row < batch.count; row += THREADS) {
      statistic_of(row, statistic);
      weights += weight_of(row);
      statistics += weight_of(row) * statistic[0];
    }
    statistics = block_sum(statistics);
    variance_factor = labels.held_mean * block_sum(weights) / statistics;
  }
  for (int row = threadIdx.x; row < batch.rows; row += THREADS) {
    const float weight = weight_of(row);
    const float *targets = labels.targets + batch.position(row) * TARGETS;
    for (int output = weight == 0 ? 0 : OUTPUTS; output < tiles(OUTPUTS, 16) * 16; output++) gradient.at(output, row) = 0;
    if (weight == 0) continue;
    if constexpr (IS_SOFTMAX) {
      losses += weight * softmax_loss(outputs, gradient, row, int(targets[0]), weight);
    } else {
      double inputs[2 + OUTPUTS + TARGETS] = {labels.shifts[batch.position(row)], variance_factor}, results[1 + OUTPUTS];
      UNROLLED(output, OUTPUTS) inputs[2 + output] = outputs.at(output, row);
      UNROLLED(target, TARGETS) inputs[2 + OUTPUTS + target] = targets[target];
      loss_formula(inputs, results);
      losses += weight * results[0];
      UNROLLED(output, OUTPUTS) gradient.at(output, row) = weight * float(results[1 + output]);
    }
    if (HOLDS_MEAN) {
      statistic_of(row, statistic);
      own_terms += gradient.at(HELD_OUTPUT, row) * statistic[0] / fmax(statistic[1], LEAST_DIVISOR);
    }
  }
  if (HOLDS_MEAN) {
    const double through_mean = block_sum(own_terms) / statistics;
    for (int row = threadIdx.x; row < batch.count; row += THREADS) {
      statistic_of(row, statistic);
      gradient.at(HELD_OUTPUT, row) -= float(weight_of(row) * through_mean * statistic[1]);
    }
  }
  return losses;
}
