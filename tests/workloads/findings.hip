// As findings.cpp, through HIP: a scenario plants its problem if its argument is 1.
#include <hsa/hsa.h>

#include "hip_workload.h"
#include "slow_host.h"

__global__ void step() {}

static bool is_planted() { return number(0) == 1; }

static void round_trip(hipStream_t stream) {
  step<<<1, 1, 0, stream>>>();
  OK(hipStreamSynchronize(stream));
}

SCENARIO(needless_sync) {
  const Stream stream;
  for (int launch = 0; launch < 200; launch++) {
    step<<<1, 1, 0, stream>>>();
    if (is_planted()) OK(hipStreamSynchronize(stream));
  }
  OK(hipStreamSynchronize(stream));
}

SCENARIO(reads_each_result) {
  int *result, seen;
  OK(hipMalloc(&result, sizeof seen));
  for (int launch = 0; launch < 100; launch++) {
    step<<<1, 1>>>();
    OK(hipMemcpy(&seen, result, sizeof seen, hipMemcpyDeviceToHost));
  }
}

SCENARIO(launch_bound) {
  const Stream stream;
  launch_slowly([&] { step<<<1, 1, 0, stream>>>(); });
  OK(hipStreamSynchronize(stream));
}

SCENARIO(allocation_in_loop) {
  const Stream stream;
  round_trip(stream);
  void* memory;
  OK(hipMalloc(&memory, 4 << 20));
  for (int launch = 0; launch < 50; launch++) {
    step<<<1, 1, 0, stream>>>();
    if (!is_planted()) continue;
    OK(hipFree(memory));
    OK(hipMalloc(&memory, 4 << 20));
  }
  OK(hipFree(memory));
}

// HIP's queue, signals and memory are alive at the program's hsa_shut_down, and are no leaks.
SCENARIO(leaks) {
  OK(hsa_init());
  const Stream stream;
  round_trip(stream);
  hsa_signal_t signal;
  OK(hsa_signal_create(1, 0, nullptr, &signal));
  round_trip(stream);
  if (!is_planted()) OK(hsa_signal_destroy(signal));
  OK(hsa_shut_down());
}
