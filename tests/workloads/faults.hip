// HIP programs with one bug each. The test tells the simulator what their kernels do.
#include <dlfcn.h>

#include "hip_workload.h"

constexpr unsigned ITEMS = 1 << 20, BLOCK = 256;

struct Tensor {
  int rank;
  float* data;
};

__global__ void warm_up() {}
__global__ void scale(const float* factors, float* values, int count) { values[count] *= *factors; }
__global__ void normalise(Tensor tensor) { *tensor.data = 0; }

// Opens a roctx range that never ends, if $ROCTX names the library.
void enter(const char* range) {
  const char* path = std::getenv("ROCTX");
  if (!path) return;
  void* push = dlsym(dlopen(path, RTLD_LAZY), "roctxRangePushA");
  CHECK(push);
  reinterpret_cast<int (*)(const char*)>(push)(range);
}

// Large enough for the runtime to give it back to the driver when it is freed.
float* allocate(const char* name, size_t items) {
  float* memory;
  OK(hipMalloc(&memory, items * sizeof *memory));
  report(name, {{"address", reinterpret_cast<uint64_t>(memory)}});
  return memory;
}

// HIP makes its queue and loads the kernels, so that nothing moves into a hole later.
void start() {
  warm_up<<<1, 1>>>();
  OK(hipDeviceSynchronize());
}

// Before ROCm 7 a fault aborts the program. From then on it is an error code.
void wait_for_the_gpu() {
  if (hipDeviceSynchronize() != hipSuccess) _exit(3);
}

void scale_and_wait(const float* factors, float* values, unsigned count) {
  enter("step 7");
  scale<<<count / BLOCK, BLOCK>>>(factors, values, static_cast<int>(count));
  wait_for_the_gpu();
}

SCENARIO(correct) {
  start();
  const float* factors = allocate("factors", ITEMS);
  scale_and_wait(factors, allocate("values", ITEMS), ITEMS);
}

SCENARIO(use_after_free) {
  start();
  const float* factors = allocate("factors", ITEMS);
  float* values = allocate("values", ITEMS);
  enter("clean up");
  OK(hipFree(values));
  scale_and_wait(factors, values, ITEMS);
}

SCENARIO(overrun) {
  start();
  const float* factors = allocate("factors", ITEMS);
  scale_and_wait(factors, allocate("values", ITEMS), 64 * ITEMS);
}

SCENARIO(null_pointer) {
  start();
  scale_and_wait(allocate("factors", ITEMS), nullptr, ITEMS);
}

SCENARIO(freed_within_a_struct) {
  start();
  const Tensor tensor{1, allocate("values", ITEMS)};
  OK(hipFree(tensor.data));
  normalise<<<1, 1>>>(tensor);
  wait_for_the_gpu();
}
