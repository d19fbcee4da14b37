// Activations, and work on them that is not a matrix product. One block of threads computes one member.
//
// The generated source starts with the constants that are in capitals here. See `program.rs`.

#define DEVICE __device__ __forceinline__
#define UNROLLED(index, count) _Pragma("unroll") for (int index = 0; index < (count); index++)

using u32 = unsigned;
using u64 = unsigned long long;

constexpr int WARPS = THREADS / 32;

#ifdef __CUDA_ARCH__
extern __shared__ __align__(16) float shared[];
#endif

DEVICE constexpr int tiles(int count, int size) { return (count + size - 1) / size; }

// Eight consecutive rows of one feature, which is what a thread holds after a product.
struct Octet {
  float at[8];

  DEVICE static Octet of(float value) { return {{value, value, value, value, value, value, value, value}}; }
};

#define OCTET_OPERATOR(op)                                 \
  DEVICE Octet operator op(Octet left, Octet right) {      \
    UNROLLED(i, 8) left.at[i] = left.at[i] op right.at[i]; \
    return left;                                           \
  }
OCTET_OPERATOR(+)
OCTET_OPERATOR(-)
OCTET_OPERATOR(*)

struct alignas(16) Quad {
  float at[4];
};

// One node's values or gradients for a micro-batch, feature by feature. Features are padded with zeros to a
// multiple of 16, so that a product needs no edge cases.
template <int WIDTH, int STRIDE>
struct Plane {
  static constexpr int width = WIDTH, stride = STRIDE;
  float *start;

  DEVICE float &at(int feature, int row) const { return start[feature * STRIDE + row]; }

  DEVICE Quad &quad(int feature, int row) const { return reinterpret_cast<Quad &>(at(feature, row)); }

  DEVICE Octet load(int feature, int row) const {
    const Quad low = quad(feature, row), high = quad(feature, row + 4);
    return {{low.at[0], low.at[1], low.at[2], low.at[3], high.at[0], high.at[1], high.at[2], high.at[3]}};
  }

  DEVICE void store(int feature, int row, Octet values) const {
    if (WIDTH % 16 != 0 && feature >= WIDTH) values = Octet::of(0);
    quad(feature, row) = {{values.at[0], values.at[1], values.at[2], values.at[3]}};
    quad(feature, row + 4) = {{values.at[4], values.at[5], values.at[6], values.at[7]}};
  }

  DEVICE void add(int feature, int row, Octet values) const { store(feature, row, load(feature, row) + values); }
};

// An input that is 1 where a cell holds a code, and `missing` where it holds none.
struct Indicator {
  int cell;
  float code, missing;
};

struct MicroBatch {
  const float *cells;
  const Indicator *indicators;
  // The whole batch's rows among the cells. Null stands for all of them in order.
  const u32 *positions;
  // Where it starts in its batch, its rows, and those rounded up to a multiple of 32.
  int first, count, rows;
  u64 dropout_key;

  // Padding repeats the last row, and gets no gradient.
  DEVICE u64 position(int row) const {
    const int at = first + min(row, count - 1);
    return positions ? positions[at] : at;
  }
};

// Gives `sink` the octet that `source` makes, for every padded feature and every eight rows.
template <int WIDTH, class Source, class Sink>
DEVICE void each_octet(int rows, Source source, Sink sink) {
  for (int item = threadIdx.x; item < tiles(WIDTH, 16) * 16 * (ROWS / 8); item += THREADS) {
    const int feature = item / (ROWS / 8), row = item % (ROWS / 8) * 8;
    if (row < rows) sink(feature, row, feature < WIDTH ? source(feature, row) : Octet::of(0));
  }
}

// Neighbouring threads take neighbouring features, as those lie together in a row of cells.
template <int WIDTH, class Sink>
DEVICE void load_inputs(const MicroBatch &batch, Sink sink) {
  constexpr int padded = tiles(WIDTH, 16) * 16;
  for (int item = threadIdx.x; item < padded * (batch.rows / 8); item += THREADS) {
    const int feature = item % padded, row = item / padded * 8;
    Octet values = Octet::of(0);
    if (feature < PLAIN_INPUTS) {
      UNROLLED(i, 8) values.at[i] = batch.cells[batch.position(row + i) * CELLS + feature];
    } else if (feature < WIDTH) {
      const Indicator indicator = batch.indicators[feature - PLAIN_INPUTS];
      UNROLLED(i, 8) {
        const float code = batch.cells[batch.position(row + i) * CELLS + indicator.cell];
        values.at[i] = code != code ? indicator.missing : code == indicator.code;
      }
    }
    sink(feature, row, values);
  }
}

// `rng::subkey`
DEVICE u64 subkey(u64 key, u64 position) { return mix_key(key + (position + 1) * KEY_STEP); }

// Zero or the gain for each row, as `kernels::Dropout` has them.
DEVICE Octet dropout_mask(const MicroBatch &batch, int node, int feature, int row, int threshold, float gain) {
  const u32 counter = u32(subkey(subkey(batch.dropout_key, node), feature)) + u32(batch.first + row) * ROW_STEP;
  Octet mask;
  UNROLLED(i, 8) mask.at[i] = int(mix_counter(counter + i * ROW_STEP)) < threshold ? 0 : gain;
  return mask;
}

// Replaces the values with their activations times `gain`, and returns the derivatives.
template <class Activation>
DEVICE Octet activate(Octet &values, Octet gain, Activation activation) {
  Octet slopes;
  UNROLLED(i, 8) {
    float results[2];
    activation(&values.at[i], results);
    values.at[i] = results[0] * gain.at[i];
    slopes.at[i] = results[1] * gain.at[i];
  }
  return slopes;
}

// A ReLU's derivative can be read off its output, which saves a plane.
DEVICE Octet through_relu(Octet gradient, Octet outputs, float gain) {
  UNROLLED(i, 8) gradient.at[i] = outputs.at[i] != 0 ? gradient.at[i] * gain : 0;
  return gradient;
}

// Writes each row's mean and the reciprocal of its standard deviation.
template <class Input, class Moments>
DEVICE void row_moments(Input x, int rows, float epsilon, Moments moments) {
  for (int row = threadIdx.x; row < rows; row += THREADS) {
    float mean = 0, squares = 0;
    for (int feature = 0; feature < Input::width; feature++) mean += x.at(feature, row);
    mean /= Input::width;
    for (int feature = 0; feature < Input::width; feature++) {
      squares += (x.at(feature, row) - mean) * (x.at(feature, row) - mean);
    }
    moments.at(0, row) = mean;
    moments.at(1, row) = rsqrtf(squares / Input::width + epsilon);
  }
}

// Writes each row's mean of the gradient, and of its product with `y`.
template <class Gradient, class Output, class Means>
DEVICE void row_means(Gradient gradient, Output y, int rows, Means means) {
  for (int row = threadIdx.x; row < rows; row += THREADS) {
    float plain = 0, products = 0;
    for (int feature = 0; feature < Output::width; feature++) {
      plain += gradient.at(feature, row);
      products += gradient.at(feature, row) * y.at(feature, row);
    }
    means.at(0, row) = plain / Output::width;
    means.at(1, row) = products / Output::width;
  }
}

// The sum of the octets at `features[begin..end]`.
template <class Gradient>
DEVICE Octet sum_features(Gradient gradient, const int *features, int begin, int end, int row) {
  Octet sum = Octet::of(0);
  for (int at = begin; at < end; at++) sum = sum + gradient.load(features[at], row);
  return sum;
}

// Writes a node's values into some columns of the reports, which go row by row.
template <class Values>
DEVICE void write_reports(Values values, int count, float *reports) {
  for (int item = threadIdx.x; item < count * Values::width; item += THREADS) {
    const int row = item / Values::width, feature = item % Values::width;
    reports[u64(row) * REPORT_WIDTH + feature] = values.at(feature, row);
  }
}

// Every thread gets the sum, which is always added up in the same order.
DEVICE double block_sum(double value) {
  __shared__ double of_warps[WARPS];
  for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(~0u, value, distance);
  __syncthreads();
  if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = value;
  __syncthreads();
  double sum = 0;
  UNROLLED(warp, WARPS) sum += of_warps[warp];
  return sum;
}
