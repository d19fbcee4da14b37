// What we need of libtorch that tch does not wrap.

#include <ATen/Context.h>
#include <ATen/TensorIterator.h>
#include <ATen/ops/arange.h>
#include <ATen/record_function.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/CachingDeviceAllocator.h>

#include <atomic>
#include <cstring>
#include <stdexcept>
#include <string>

namespace {

using Allocate = void *(*)(std::size_t);

// Takes the memory of CPU tensors from allocator.rs.
class Allocator final : public c10::Allocator {
 public:
  Allocator(Allocate allocate, c10::DeleterFnPtr release) : allocate_(allocate), release_(release) {}

  c10::DataPtr allocate(std::size_t bytes) override {
    void *data = allocate_(bytes);
    if (data == nullptr) {
      // libtorch's own wording, which failure.rs reads.
      throw std::runtime_error("can't allocate memory: you tried to allocate " + std::to_string(bytes) + " bytes");
    }
    return {data, data, release_, c10::Device(c10::DeviceType::CPU)};
  }

  c10::DeleterFnPtr raw_deleter() const override { return release_; }

  void copy_data(void *to, const void *from, std::size_t bytes) const override { default_copy_data(to, from, bytes); }

 private:
  Allocate allocate_;
  c10::DeleterFnPtr release_;
};

// Operations that no other operation called, and reads of one number, each of which would wait for a device.
std::atomic<uint64_t> operations, scalar_reads;
thread_local int depth = 0;

std::unique_ptr<at::ObserverContext> enter(const at::RecordFunction &call) {
  operations += depth++ == 0;
  scalar_reads += depth == 1 && std::strcmp(call.name(), "aten::item") == 0;
  return nullptr;
}

}  // namespace

// Counting slows every operation, so it starts with the first call.
extern "C" void netbag_count_operations(uint64_t *all, uint64_t *reads) noexcept {
  const auto leave = [](const at::RecordFunction &, at::ObserverContext *) { --depth; };
  [[maybe_unused]] static const auto counting =
      at::addGlobalCallback(at::RecordFunctionCallback(enter, leave).scopes({at::RecordScope::FUNCTION}));
  *all = operations;
  *reads = scalar_reads;
}

extern "C" void netbag_set_up_libtorch(Allocate allocate, c10::DeleterFnPtr release) noexcept {
  // Never destroyed, since a worker may still be running when the host exits.
  c10::SetCPUAllocator(new Allocator(allocate, release));
  // oneDNN keeps a compiled kernel for every shape that it has seen, and each member has shapes of its own.
  at::globalContext().setUserEnabledMkldnn(false);
  // So does cuDNN's attention, for every length.
  at::globalContext().setSDPUseCuDNN(false);
}

// at::parallel_for is a template that runs on one thread unless this file is built with libtorch's own OpenMP.
// An iterator over the parts' numbers reaches the same threads from inside libtorch.
extern "C" bool netbag_in_parallel(int64_t parts, void (*work)(const void *, int64_t), const void *job) noexcept try {
  const at::Tensor numbers = at::arange(parts, at::kLong);
  const auto each = [&](char **data, const int64_t *strides, int64_t count, int64_t /* 1 */) {
    for (int64_t at = 0; at < count; ++at) {
      work(job, *reinterpret_cast<const int64_t *>(data[0] + at * strides[0]));
    }
  };
  at::TensorIteratorConfig().add_const_input(numbers).build().for_each(each, 1);
  return true;
} catch (...) {
  return false;
}

extern "C" void netbag_empty_cuda_cache() noexcept try {
  c10::getDeviceAllocator(c10::kCUDA)->emptyCache();
} catch (...) {
  // The cache stays, and a device that has failed says so at its next use.
}

extern "C" std::size_t netbag_free_cuda_bytes(std::size_t index) noexcept try {
  at::globalContext().lazyInitDevice(c10::kCUDA);
  netbag_empty_cuda_cache();
  return c10::getDeviceAllocator(c10::kCUDA)->getMemoryInfo(static_cast<c10::DeviceIndex>(index)).first;
} catch (...) {
  return 0;
}
