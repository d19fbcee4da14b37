// A dense layer's three products, on tensor cores.
//
// One instruction multiplies 16 x 8 by 8 x 8 numbers, spread over a warp. With g = lane / 4 and t = lane % 4, a
// thread holds A at (g, t), (g + 8, t), (g, t + 4) and (g + 8, t + 4); B at (t, g) and (t + 4, g); and the result
// at (g, 2t), (g, 2t + 1), (g + 8, 2t) and (g + 8, 2t + 1). Which feature or row takes each of those places is
// ours to choose, and is chosen so that every load and store is of 16 bytes.
//
// Weights lie in tiles of 16 outputs by 8 inputs, as a result does: a Quad for each lane. See `layout.rs`.

// The instruction keeps 11 significant bits of each operand. So a float is split in two, and three products of
// the parts give about 20 bits. ROUNDED is for bfloat16, which needs one.
template <int COUNT, bool ROUNDED>
struct Fragment {
  u32 high[COUNT], low[COUNT];

  DEVICE void set(int at, float value) {
    const u32 bits = __float_as_uint(value);
    high[at] = ROUNDED ? (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000 : bits & 0xffffe000;
    low[at] = __float_as_uint(value - __uint_as_float(high[at]));
    // Rounding could carry a NaN over into zero.
    if (ROUNDED && value != value) high[at] = bits;
  }
};

#ifdef __CUDA_ARCH__
DEVICE void tensor_product(float (&sum)[4], const u32 *a, const u32 *b) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
#endif

// Adds A times each of the first `count` of four B's.
template <bool ROUNDED>
DEVICE void multiply(Quad (&sums)[4], Quad a_values, const Fragment<8, ROUNDED> &b, int count) {
  Fragment<4, ROUNDED> a;
  UNROLLED(i, 4) a.set(i, a_values.at[i]);
  if (!ROUNDED) {
    UNROLLED(j, 4) if (j < count) tensor_product(sums[j].at, a.low, b.high + 2 * j);
    UNROLLED(j, 4) if (j < count) tensor_product(sums[j].at, a.high, b.low + 2 * j);
  }
  UNROLLED(j, 4) if (j < count) tensor_product(sums[j].at, a.high, b.high + 2 * j);
}

// Four B's for 8 features and 32 rows. Places t and t + 4 get features 2t and 2t + 1, and column g of the j-th
// gets row 4g + j. A thread's results are then rows 8t to 8t + 7.
template <bool ROUNDED, class Values>
DEVICE Fragment<8, ROUNDED> rows_as_columns(Values values, int feature, int row) {
  const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
  const Quad even = values.quad(feature + 2 * t, row + 4 * g), odd = values.quad(feature + 2 * t + 1, row + 4 * g);
  Fragment<8, ROUNDED> b;
  UNROLLED(j, 4) {
    b.set(2 * j, even.at[j]);
    b.set(2 * j + 1, odd.at[j]);
  }
  return b;
}

// The results in place g, or with `half`, in place g + 8.
DEVICE Octet result_rows(const Quad (&sums)[4], int half) {
  Octet values;
  UNROLLED(i, 8) values.at[i] = sums[i % 4].at[2 * half + i / 4];
  return values;
}

// How many tiles of a task lie within `all`. It is a constant where the tasks divide them evenly.
template <int ALL, int EACH>
DEVICE int tiles_from(int first) {
  return ALL % EACH == 0 ? EACH : ALL < EACH ? ALL : min(EACH, ALL - first);
}

// W x. A warp's task is TALL tiles of outputs by 32 rows.
template <int OUTPUTS, bool ROUNDED, int TALL, class Input, class Sink>
DEVICE void dense_forward(const float *weights, Input x, int rows, Sink sink) {
  constexpr int down = tiles(OUTPUTS, 16), across = 2 * tiles(Input::width, 16), groups = tiles(down, TALL);
  const int lane = threadIdx.x % 32;
  for (int task = threadIdx.x / 32; task < groups * (rows / 32); task += WARPS) {
    const int first = task % groups * TALL, row = task / groups * 32, count = tiles_from<down, TALL>(first);
    const Quad *own = reinterpret_cast<const Quad *>(weights) + first * across * 32 + lane;
    Quad sums[TALL][4] = {};
#pragma unroll 4
    for (int k = 0; k < tiles(Input::width, 8); k++) {
      Quad w[TALL];
      UNROLLED(m, TALL) w[m] = own[(min(m, count - 1) * across + k) * 32];
      const auto b = rows_as_columns<ROUNDED>(x, 8 * k, row);
      UNROLLED(m, TALL) if (m < count) multiply(sums[m], {{w[m].at[0], w[m].at[2], w[m].at[1], w[m].at[3]}}, b, 4);
    }
    UNROLLED(m, TALL) UNROLLED(half, 2) {
      if (m < count) sink(16 * (first + m) + lane / 4 + 8 * half, row + lane % 4 * 8, result_rows(sums[m], half));
    }
  }
}

// W' g. Places g and g + 8 get inputs 2g and 2g + 1, which share a Quad of weights.
template <int INPUTS, bool ROUNDED, int TALL, class Gradient, class Sink>
DEVICE void dense_backward(const float *weights, Gradient gradient, int rows, Sink sink) {
  constexpr int down = tiles(INPUTS, 16), groups = tiles(down, TALL);
  const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
  for (int task = threadIdx.x / 32; task < groups * (rows / 32); task += WARPS) {
    const int first = task % groups * TALL, row = task / groups * 32, count = tiles_from<down, TALL>(first);
    const Quad *own = reinterpret_cast<const Quad *>(weights) + (2 * first + g / 4) * 32 + 8 * t + g % 4;
    Quad sums[TALL][4] = {};
#pragma unroll 2
    for (int k = 0; k < tiles(Gradient::width, 16); k++) {
      Quad even[TALL], odd[TALL];
      UNROLLED(m, TALL) {
        even[m] = own[(k * down + min(m, count - 1)) * 64];
        odd[m] = own[(k * down + min(m, count - 1)) * 64 + 4];
      }
      UNROLLED(half, Gradient::width > 8 ? 2 : 1) {
        const auto b = rows_as_columns<ROUNDED>(gradient, 16 * k + 8 * half, row);
        UNROLLED(m, TALL) {
          const int at = 2 * half;
          if (m < count) multiply(sums[m], {{even[m].at[at], even[m].at[at + 1], odd[m].at[at], odd[m].at[at + 1]}}, b, 4);
        }
      }
    }
    UNROLLED(m, TALL) UNROLLED(half, 2) {
      if (m < count) sink(16 * (first + m) + 2 * g + half, row + 8 * t, result_rows(sums[m], half));
    }
  }
}

#if TRAINS

// g x', summed over rows and handed to the learner. A task is TALL tiles of outputs by four of inputs. The last
// warp takes the first task, since the first warps have most of the work that runs beside this.
template <bool ROUNDED, int TALL, class Gradient, class Input>
DEVICE void weight_gradient(const Learner &learner, int treatment, int start, Gradient gradient, Input x, int rows) {
  constexpr int down = tiles(Gradient::width, 16), used = tiles(Input::width, 8), across = 2 * tiles(Input::width, 16);
  constexpr int groups = tiles(used, 4);
  const int lane = threadIdx.x % 32, g = lane / 4, t = lane % 4;
  for (int task = WARPS - 1 - threadIdx.x / 32; task < tiles(down, TALL) * groups; task += WARPS) {
    const int first = task / groups * TALL, left = task % groups * 4;
    const int count = tiles_from<down, TALL>(first), wide = tiles_from<used, 4>(left);
    Quad sums[TALL][4] = {};
#pragma unroll 2
    for (int part = 0; part < rows / 16; part++) {
      const int row = part / 2 * 32 + 8 * t + part % 2 * 4;
      Quad inputs[4], upper[TALL], lower[TALL];
      UNROLLED(j, 4) inputs[j] = x.quad(8 * (left + min(j, wide - 1)) + g, row);
      UNROLLED(m, TALL) {
        upper[m] = gradient.quad(16 * (first + min(m, count - 1)) + g, row);
        lower[m] = gradient.quad(16 * (first + min(m, count - 1)) + g + 8, row);
      }
      UNROLLED(half, 2) {
        const int at = 2 * half;
        Fragment<8, ROUNDED> b;
        UNROLLED(i, 8) b.set(i, inputs[i / 2].at[at + i % 2]);
        UNROLLED(m, TALL) {
          const Quad a = {{upper[m].at[at], lower[m].at[at], upper[m].at[at + 1], lower[m].at[at + 1]}};
          if (m < count) multiply(sums[m], a, b, wide);
        }
      }
    }
    UNROLLED(m, TALL) {
      if (m < count) learner.take(treatment, start + ((first + m) * across + left) * 128 + 4 * lane, 128, wide, sums[m]);
    }
  }
}

#endif
