// The kernels that the host launches. The generated `Reporting` and `Training` come before them.

// `Arguments` in `stack.rs`. Arrays go member by member.
struct Arguments {
  float *weights, *gradient, *first, *second, *snapshot, *scratch;
  const float *cells, *targets, *shifts, *row_weights, *factors;
  const Indicator *indicators;
  const u32 *positions, *sizes;
  const u64 *dropout_keys;
  double *losses;
  float *reports;
  double held_mean;
  u64 table_rows;
  // The steps to take, or the rows to report.
  u64 count;
  // The positions that each step has room for.
  u64 batch_rows;
};

DEVICE void copy_parameters(const float *from, float *to) {
  for (int at = threadIdx.x; at < PARAMETERS / 4; at += THREADS) {
    reinterpret_cast<Quad *>(to)[at] = reinterpret_cast<const Quad *>(from)[at];
  }
}

DEVICE MicroBatch micro_batch(const Arguments &all, const u32 *positions, int first, int count, u64 dropout_key) {
  return {all.cells, all.indicators, positions, first, count, tiles(count, 32) * 32, dropout_key};
}

// The second axis of the grid shares out a member's rows.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) report(const Arguments all) {
  const u64 member = blockIdx.x;
  const Reporting network{all.scratch + (member * gridDim.y + blockIdx.y) * SCRATCH};
  const u32 *positions = all.positions ? all.positions + member * all.count : nullptr;
  const int size = all.sizes[member];
  for (int first = blockIdx.y * ROWS; first < size; first += gridDim.y * ROWS) {
    const MicroBatch batch = micro_batch(all, positions, first, min(ROWS, size - first), 0);
    network.forward(batch, all.weights + member * PARAMETERS, all.reports + (member * all.count + first) * REPORT_WIDTH);
  }
}

// Moves some members' parameters between the packed layout and ours.
extern "C" __global__ void rearrange(float *ours, float *packed, const u32 *places, u64 count, u64 is_reading) {
  ours += u64(blockIdx.x) * PARAMETERS;
  packed += blockIdx.x * count;
  for (u64 at = blockIdx.y * THREADS + threadIdx.x; at < count; at += gridDim.y * THREADS) {
    if (is_reading) {
      packed[at] = ours[places[at]];
    } else {
      ours[places[at]] = packed[at];
    }
  }
}

#if TRAINS

// `sizes` holds a flag for each member.
extern "C" __global__ void take_snapshots(const Arguments all) {
  const u64 start = u64(blockIdx.x) * PARAMETERS;
  if (all.sizes[blockIdx.x]) copy_parameters(all.weights + start, all.snapshot + start);
}

DEVICE void copy_outputs(Outputs from, Outputs to, int outputs, int rows) {
  for (int item = threadIdx.x; item < outputs * rows; item += THREADS) {
    to.at(item / rows, item % rows) = from.at(item / rows, item % rows);
  }
}

// As `Descent::clip_factor`. A norm that is not finite gives NaN, so that the member is seen to diverge.
DEVICE float clip_factor(const Learner &learner) {
  float squares = 0;
  for (int at = threadIdx.x; at < PARAMETERS; at += THREADS) squares += learner.gradient[at] * learner.gradient[at];
  const double norm = sqrt(double(float(block_sum(squares)))) * learner.factors[0];
  return float(fmin(CLIP / (norm + CLIP_EPSILON), 1.0) + 0 * norm);
}

// Takes all of a member's steps up to its next pause.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) train(const Arguments all) {
  const u64 member = blockIdx.x, start = member * PARAMETERS;
  float *const slots[] = {all.weights + start, all.first + start, all.second + start};
  const auto working = [&](int slot) { return slot < RESIDENT_SLOTS ? shared + slot * PARAMETERS : slots[slot]; };
  UNROLLED(slot, RESIDENT_SLOTS) copy_parameters(slots[slot], working(slot));
  __syncthreads();

  float *const scratch = all.scratch + member * SCRATCH;
  const Training network{scratch};
  const Labels labels{all.targets, all.shifts, all.row_weights + member * all.table_rows, all.held_mean};
  const Outputs outputs = network.outputs(), gradient = network.output_gradient();
  double losses = 0;
  for (u64 step = member * all.count; step < (member + 1) * all.count; step++) {
    const int size = all.sizes[step];
    if (size == 0) break;
    const u32 *positions = all.positions + step * all.batch_rows;
    Learner learner{working(0), working(1), working(2), all.gradient + start, all.factors + step * TREATMENTS * FACTORS, false, false, 1};
    // A loss that needs the whole batch gets it from a first sweep, which keeps only the outputs.
    const bool sweeps_twice = WHOLE_ROWS > 0 && size > ROWS;
    float *const whole = scratch + SCRATCH - 2 * tiles(OUTPUTS, 16) * 16 * WHOLE_ROWS;
    float *const whole_gradient = whole + tiles(OUTPUTS, 16) * 16 * WHOLE_ROWS;
    for (int sweep = sweeps_twice ? 0 : 1; sweep < 2; sweep++) {
      for (int first = 0; first < size; first += ROWS) {
        const MicroBatch batch = micro_batch(all, positions, first, min(ROWS, size - first), all.dropout_keys[step]);
        network.forward(batch, learner.weights, nullptr);
        if (!sweeps_twice) {
          losses += score(labels, batch, outputs, gradient);
        } else if (sweep == 0) {
          copy_outputs(outputs, {whole + first, WHOLE_ROWS}, OUTPUTS, batch.rows);
        } else {
          copy_outputs({whole_gradient + first, WHOLE_ROWS}, gradient, tiles(OUTPUTS, 16) * 16, batch.rows);
        }
        __syncthreads();
        learner.adds = first > 0;
        learner.updates = !CLIPS && first + ROWS >= size;
        if (sweep == 1) network.backward(batch, learner.weights, learner);
      }
      if (sweep == 0) {
        losses += score(labels, micro_batch(all, positions, 0, size, 0), {whole, WHOLE_ROWS}, {whole_gradient, WHOLE_ROWS});
        __syncthreads();
      }
    }
    if (CLIPS) {
      learner.scale = clip_factor(learner);
      learner.adds = learner.updates = true;
      update_all(learner);
      __syncthreads();
    }
  }
  UNROLLED(slot, RESIDENT_SLOTS) copy_parameters(working(slot), slots[slot]);
  losses = block_sum(losses);
  if (threadIdx.x == 0) all.losses[member] += losses;
}

#endif
