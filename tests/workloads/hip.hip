// HIP programs. The width of a launch's grid tells it apart.
#include <hip/hip_runtime.h>

#include <algorithm>
#include <atomic>

#include "hip_workload.h"

template <class T>
__global__ void scale(T* values, T factor) {
  values[blockIdx.x] *= factor;
}

__global__ void step() {}

struct Event {
  hipEvent_t handle;

  Event() { OK(hipEventCreate(&handle)); }
  Event(const Event&) = delete;
  ~Event() { OK(hipEventDestroy(handle)); }
  operator hipEvent_t() const { return handle; }
};

// Six streams, more than HIP has queues, each upload, launch 20 kernels and download. Each waits for
// the one before it. Then a graph of 10 kernels is replayed 5 times.
SCENARIO(mixed) {
  constexpr size_t COUNT = 6, SIZE = 1 << 20;
  const Stream streams[COUNT];
  const Event finished[COUNT];
  uint8_t *input, *device, *output;
  OK(hipHostMalloc(&input, COUNT * SIZE));
  OK(hipHostMalloc(&output, COUNT * SIZE));
  OK(hipMalloc(&device, COUNT * SIZE));
  const auto data = pattern(COUNT * SIZE, 1);
  std::copy(data.begin(), data.end(), input);

  for (size_t at = 0; at < COUNT; at++) {
    uint8_t* part = device + at * SIZE;
    OK(hipMemcpyAsync(part, input + at * SIZE, SIZE, hipMemcpyHostToDevice, streams[at]));
    if (at > 0) OK(hipStreamWaitEvent(streams[at], finished[at - 1], 0));
    for (unsigned launch = 1; launch <= 20; launch++) {
      scale<float><<<20 * at + launch, 1, 0, streams[at]>>>(reinterpret_cast<float*>(part), 1);
    }
    OK(hipEventRecord(finished[at], streams[at]));
    OK(hipMemcpyAsync(output + at * SIZE, part, SIZE, hipMemcpyDeviceToHost, streams[at]));
  }
  OK(hipDeviceSynchronize());
  CHECK(std::equal(data.begin(), data.end(), output));

  hipGraph_t graph;
  hipGraphExec_t replay;
  OK(hipStreamBeginCapture(streams[0], hipStreamCaptureModeGlobal));
  for (unsigned launch = 1; launch <= 10; launch++) step<<<launch, 64, 0, streams[0]>>>();
  OK(hipStreamEndCapture(streams[0], &graph));
  OK(hipGraphInstantiate(&replay, graph, nullptr, nullptr, 0));
  for (int turn = 0; turn < 5; turn++) OK(hipGraphLaunch(replay, streams[0]));
  OK(hipStreamSynchronize(streams[0]));
  OK(hipGraphExecDestroy(replay));
  OK(hipGraphDestroy(graph));
}

// THREADS threads launch COUNT kernels each, on a stream of their own. The grid's width is the thread's id.
SCENARIO(threads) {
  on_threads(number(0), [](unsigned) {
    const Stream stream;
    for (uint64_t launch = 0; launch < number(1); launch++) step<<<gettid(), 1, 0, stream>>>();
    OK(hipStreamSynchronize(stream));
  });
}

// Times ten kernels with events, each between two readings of the clock.
SCENARIO(own_times) {
  const Stream stream;
  const Event start, stop;
  for (unsigned tag = 1; tag <= 10; tag++) {
    const uint64_t before = now_ns();
    OK(hipEventRecord(start, stream));
    step<<<tag, 1, 0, stream>>>();
    OK(hipEventRecord(stop, stream));
    OK(hipEventSynchronize(stop));
    const uint64_t host_ns = now_ns() - before;
    float milliseconds;
    OK(hipEventElapsedTime(&milliseconds, start, stop));
    CHECK(milliseconds > 0);
    report("kernel", {{"tag", tag}, {"elapsed", uint64_t(milliseconds * 1e6)}, {"host", host_ns}});
  }
}

// Ten kernels, each followed by a host callback that must run once.
SCENARIO(callbacks) {
  const Stream stream;
  std::atomic<int> calls{0};
  auto count = [](hipStream_t, hipError_t, void* calls) { ++*static_cast<std::atomic<int>*>(calls); };
  for (unsigned tag = 1; tag <= 10; tag++) {
    step<<<tag, 1, 0, stream>>>();
    OK(hipStreamAddCallback(stream, count, &calls, 0));
  }
  OK(hipStreamSynchronize(stream));
  while (calls < 10) usleep(100);
  CHECK(calls == 10);
}

// Blocking copies of pageable memory, a fill and a copy within the device, with the data checked.
SCENARIO(pageable) {
  for (size_t size : {size_t{100}, size_t{3'000'000}}) {
    uint8_t *first, *second;
    OK(hipMalloc(&first, size));
    OK(hipMalloc(&second, size));
    std::vector<uint8_t> data = pattern(size, 2), back(size);
    OK(hipMemcpy(first, data.data(), size, hipMemcpyHostToDevice));
    OK(hipMemcpy(second, first, size, hipMemcpyDeviceToDevice));
    OK(hipMemset(second, 9, size / 2));
    OK(hipMemcpy(back.data(), second, size, hipMemcpyDeviceToHost));
    std::fill_n(data.begin(), size / 2, 9);
    CHECK(back == data);
    OK(hipFree(first));
    OK(hipFree(second));
  }
}
