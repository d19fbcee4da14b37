// `Op::Curves`, as the plain sum over ramps. A scatter's additions would come in no fixed order.

// The place of a weight, as in `layout::places`.
template <int COLUMNS>
DEVICE int weight_place(int row, int column) {
  return (row / 16 * 2 * tiles(COLUMNS, 16) + column / 8) * 128 + (row % 8 * 4 + column % 8 / 2) * 4 + row % 16 / 8 * 2 + column % 2;
}

template <int BINS>
DEVICE Octet centred_ramps(Octet x, int bin) {
  UNROLLED(i, 8) x.at[i] = __saturatef(x.at[i] * (0.5f * BINS) + (0.5f * BINS - bin)) - (1 - (bin + 0.5f) * (1.f / BINS));
  return x;
}

template <int BINS, class Input>
DEVICE Octet curve(const float *weights, Input inputs, int feature, int row) {
  const Octet x = inputs.load(feature / 4, row);
  Octet sum = Octet::of(0);
#pragma unroll 4
  for (int bin = 0; bin < BINS; bin++) {
    sum = sum + Octet::of(weights[weight_place<4 * BINS>(feature / 4, 4 * bin + feature % 4)]) * centred_ramps<BINS>(x, bin);
  }
  return sum;
}

#if TRAINS

// A thread takes one bin of one input, for its four curves.
template <int BINS, class Gradient, class Input>
DEVICE void curves_gradient(const Learner &learner, int treatment, int start, Gradient gradient, Input x, int rows) {
  for (int item = threadIdx.x; item < Input::width * BINS; item += THREADS) {
    const int input = item / BINS, bin = item % BINS;
    Single sums[2][2] = {};
    for (int row = 0; row < rows; row += 8) {
      const Octet ramps = centred_ramps<BINS>(x.load(input, row), bin);
      UNROLLED(k, 4) {
        const Octet terms = gradient.load(4 * input + k, row) * ramps;
        UNROLLED(i, 8) sums[k / 2][k % 2].at[0] += terms.at[i];
      }
    }
    UNROLLED(pair, 2) learner.take(treatment, start + weight_place<4 * BINS>(input, 4 * bin + 2 * pair), 1, 2, sums[pair]);
  }
}

#endif
