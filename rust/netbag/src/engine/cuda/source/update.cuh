// What happens to a parameter's gradient as soon as it is known.

struct Learner {
  float *weights, *first, *second, *gradient;
  // This step's factors, for each treatment in turn.
  const float *factors;
  // Whether an earlier micro-batch has left a gradient, and whether this one ends in the update.
  bool adds, updates;
  // From clipping.
  float scale;

  // Takes the gradients of up to COUNT vectors, of a Quad or one float each, which lie `spacing` floats apart.
  // All loads come before any store, so that they wait for memory together.
  template <int COUNT, class Vector>
  DEVICE void take(int treatment, int place, int spacing, int count, Vector (&fresh)[COUNT]) const {
    constexpr int LANES = sizeof(Vector) / sizeof(float);
    const auto of = [&](float *slot, int at) -> Vector & {
      return reinterpret_cast<Vector &>(slot[place + min(at, count - 1) * spacing]);
    };
    if (KEEPS_GRADIENT && adds) {
      UNROLLED(at, COUNT) {
        const Vector earlier = of(gradient, at);
        UNROLLED(i, LANES) fresh[at].at[i] += earlier.at[i];
      }
    }
    if (KEEPS_GRADIENT && !updates) {
      UNROLLED(at, COUNT) if (at < count) of(gradient, at) = fresh[at];
      return;
    }
    Vector weight[COUNT], first_moment[COUNT], second_moment[COUNT] = {};
    UNROLLED(at, COUNT) {
      weight[at] = of(weights, at);
      first_moment[at] = of(first, at);
      if (MOMENTS == 2) second_moment[at] = of(second, at);
    }
    float inputs[FACTORS + 4], next[3];
    UNROLLED(i, FACTORS) inputs[i] = factors[treatment * FACTORS + i];
    inputs[0] *= scale;
    UNROLLED(at, COUNT) {
      UNROLLED(i, LANES) {
        inputs[FACTORS] = weight[at].at[i];
        inputs[FACTORS + 1] = first_moment[at].at[i];
        inputs[FACTORS + 2] = second_moment[at].at[i];
        inputs[FACTORS + 3] = fresh[at].at[i];
        update_rule(inputs, next);
        weight[at].at[i] = next[0];
        first_moment[at].at[i] = next[1];
        second_moment[at].at[i] = next[2];
      }
      if (at < count) {
        of(weights, at) = weight[at];
        of(first, at) = first_moment[at];
        if (MOMENTS == 2) of(second, at) = second_moment[at];
      }
    }
  }

  // Updates a whole parameter with the gradient that is kept.
  DEVICE void apply(int treatment, int start, int size) const {
    for (int place = start + 4 * threadIdx.x; place < start + size; place += 4 * THREADS) {
      Quad nothing[1] = {};
      take(treatment, place, 0, 1, nothing);
    }
  }
};

struct Single {
  float at[1];
};

// A bias or a gain, whose gradient is the sum over rows of what `terms` gives. Four threads share a feature.
template <int WIDTH, class Terms>
DEVICE void vector_gradient(const Learner &learner, int treatment, int start, int rows, Terms terms) {
  for (int item = threadIdx.x; item < tiles(WIDTH, 8) * 32; item += THREADS) {
    const int feature = item / 4;
    float sum = 0;
    for (int row = item % 4 * 8; row < rows; row += 32) {
      const Octet values = terms(feature, row);
      UNROLLED(i, 8) sum += values.at[i];
    }
    sum += __shfl_xor_sync(~0u, sum, 1);
    sum += __shfl_xor_sync(~0u, sum, 2);
    Single fresh[1] = {{{sum}}};
    if (item % 4 == 0 && feature < WIDTH) learner.take(treatment, start + feature, 0, 1, fresh);
  }
}
