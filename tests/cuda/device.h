// What the generated CUDA source needs to run on a CPU. The threads of a block are coroutines, which take turns.

#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <vector>

#define __device__
#define __global__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __shared__ static thread_local

using std::cos, std::exp, std::expm1, std::fabs, std::fma, std::log, std::min, std::sin, std::sqrt;

struct Index {
    unsigned x, y;
};
static thread_local Index threadIdx, blockIdx, gridDim;
static thread_local float *shared;

template <class To, class From> To same_bits(From from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}
inline unsigned __float_as_uint(float value) { return same_bits<unsigned>(value); }
inline float __uint_as_float(unsigned bits) { return same_bits<float>(bits); }
inline double __longlong_as_double(long long bits) { return same_bits<double>(bits); }
inline float rsqrtf(float value) { return 1 / std::sqrt(value); }

namespace emulation {

constexpr size_t STACK_BYTES = 1 << 17;

struct Thread {
    jmp_buf state;
    bool has_begun = false, waits_for_block = false, is_done = false;
    // What it hands to its warp, in two places by turns, as a neighbour may be one exchange ahead.
    unsigned turn = 0;
    union Offer {
        double number;
        float operands[6];
    } offers[2];
};

static thread_local std::vector<Thread> threads;
static thread_local jmp_buf scheduler;
static thread_local std::function<void()> kernel;

inline void give_way() {
    if (!_setjmp(threads[threadIdx.x].state)) _longjmp(scheduler, 1);
}

// Returns a way to read each lane's offer, once all have made one.
inline auto exchange(Thread::Offer offer) {
    const unsigned turn = threads[threadIdx.x].turn ^= 1;
    threads[threadIdx.x].offers[turn] = offer;
    give_way();
    return [turn, warp = &threads[threadIdx.x / 32 * 32]](unsigned lane) -> auto & { return warp[lane].offers[turn]; };
}

[[gnu::noinline]] inline void resume(unsigned index, char *stacks) {
    threadIdx.x = index;
    if (_setjmp(scheduler)) return;
    if (threads[index].has_begun) _longjmp(threads[index].state, 1);
    threads[index].has_begun = true;
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stacks + index * STACK_BYTES;
    context.uc_stack.ss_size = STACK_BYTES;
    makecontext(&context, [] {
        kernel();
        threads[threadIdx.x].is_done = true;
        _longjmp(scheduler, 1);
    }, 0);
    setcontext(&context);
}

// Each warp runs up to a barrier before the next one starts, in an order that alternates. So a missing barrier shows.
inline void run_block(unsigned count, char *stacks) {
    threads.assign(count, {});
    for (unsigned round = blockIdx.x; !threads[0].is_done; round++) {
        for (unsigned at = 0; at < count; at += 32) {
            const unsigned first = round % 2 ? count - 32 - at : at;
            do {
                for (unsigned lane = 0; lane < 32; lane++) resume(first + lane, stacks);
                // Lanes that disagree about a barrier would hang a device.
                for (unsigned lane = 1; lane < 32; lane++) {
                    if (threads[first + lane].waits_for_block != threads[first].waits_for_block) std::abort();
                }
            } while (!threads[first].waits_for_block && !threads[first].is_done);
        }
    }
}

}  // namespace emulation

inline void __syncthreads() {
    emulation::threads[threadIdx.x].waits_for_block = true;
    emulation::give_way();
    emulation::threads[threadIdx.x].waits_for_block = false;
}

template <class Number> Number __shfl_xor_sync(unsigned, Number value, int distance) {
    return Number(emulation::exchange({value})(threadIdx.x % 32 ^ distance).number);
}

// mma.m16n8k8, which drops each operand's last 13 bits.
inline void tensor_product(float (&sum)[4], const unsigned *a, const unsigned *b) {
    emulation::Thread::Offer offer;
    for (int at = 0; at < 6; at++) offer.operands[at] = __uint_as_float((at < 4 ? a[at] : b[at - 4]) & 0xffffe000);
    const auto of = emulation::exchange(offer);
    const unsigned g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
    for (unsigned at = 0; at < 4; at++) {
        for (unsigned k = 0; k < 8; k++) {
            sum[at] += of(4 * g + k % 4).operands[at / 2 + k / 4 * 2] * of(4 * (2 * t + at % 2) + k % 4).operands[4 + k / 4];
        }
    }
}

// `netbag`'s kernels take one structure, or five words.
extern "C" void launch(void *function, bool takes_words, Index grid, unsigned count, size_t shared_bytes, void **arguments) {
    using Word = unsigned long long;
    struct Structure {
        Word words[21];
    };
    const auto word = [&](int at) { return *static_cast<Word *>(arguments[at]); };
    emulation::kernel = [&] {
        if (takes_words) {
            reinterpret_cast<void (*)(Word, Word, Word, Word, Word)>(function)(word(0), word(1), word(2), word(3), word(4));
        } else {
            reinterpret_cast<void (*)(Structure)>(function)(*static_cast<Structure *>(arguments[0]));
        }
    };
    char *const stacks = static_cast<char *>(std::malloc(count * emulation::STACK_BYTES));
    gridDim = grid;
    for (blockIdx.x = 0; blockIdx.x < grid.x; blockIdx.x++) {
        for (blockIdx.y = 0; blockIdx.y < grid.y; blockIdx.y++) {
            std::vector<float> memory(shared_bytes / sizeof(float), NAN);
            shared = memory.data();
            emulation::run_block(count, stacks);
        }
    }
    emulation::kernel = nullptr;
    std::free(stacks);
}
