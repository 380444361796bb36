// What the cost benchmark times through HIP. The first argument is the number of launches.
#include <dlfcn.h>
#include <hip/hip_runtime.h>

#include "cost/measure.h"

__global__ void scale(float* values, float factor) { values[blockIdx.x] *= factor; }

static void launch(hipStream_t stream, uint64_t count) {
  for (; count > 0; count--) scale<<<64, 256, 0, stream>>>(nullptr, 2);
}

static hipStream_t warm_stream() {
  hipStream_t stream;
  OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  launch(stream, 1);
  OK(hipStreamSynchronize(stream));
  keep_off_the_simulators_core();
  return stream;
}

// One HIP call for each launch, where `<<<...>>>` makes three.
static void launch_directly(hipStream_t stream) {
  float *values = nullptr, factor = 2;
  void* parameters[] = {&values, &factor};
  OK(hipLaunchKernel(reinterpret_cast<const void*>(scale), 64, 256, parameters, 0, stream));
}

// Times `step(stream)`, which launches this many kernels.
template <class Step>
static void time_steps(uint64_t kernels, Step step) {
  hipStream_t stream = warm_stream();
  Stopwatch watch;
  watch.time([&] {
    for (uint64_t left = number(0); left > 0; left--) step(stream);
    OK(hipStreamSynchronize(stream));
  });
  watch.print(number(0), number(0) * kernels + 1);
}

// AMD's libroctx64, from the path in $ROCTX.
struct Roctx {
  void* library = dlopen(std::getenv("ROCTX"), RTLD_NOW);
  int (*push)(const char*) = reinterpret_cast<int (*)(const char*)>(dlsym(library, "roctxRangePushA"));
  int (*pop)() = reinterpret_cast<int (*)()>(dlsym(library, "roctxRangePop"));
};

SCENARIO(launch) {
  time_steps(1, [](hipStream_t stream) { launch(stream, 1); });
}

SCENARIO(launch_directly) { time_steps(1, launch_directly); }

SCENARIO(range) {
  const Roctx roctx;
  time_steps(0, [&](hipStream_t) {
    roctx.push("attention layer");
    roctx.pop();
  });
}

SCENARIO(launch_in_ranges) {
  const Roctx roctx;
  time_steps(1, [&](hipStream_t stream) {
    roctx.push("attention layer");
    launch_directly(stream);
    roctx.pop();
  });
}

// COUNT KERNELS_IN_THE_GRAPH
SCENARIO(graph) {
  hipStream_t stream = warm_stream();
  hipGraph_t graph;
  hipGraphExec_t replay;
  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  launch(stream, number(1));
  OK(hipStreamEndCapture(stream, &graph));
  OK(hipGraphInstantiate(&replay, graph, nullptr, nullptr, 0));
  Stopwatch watch;
  watch.time([&] {
    for (uint64_t left = number(0) / number(1); left > 0; left--) OK(hipGraphLaunch(replay, stream));
    OK(hipStreamSynchronize(stream));
  });
  watch.print(number(0), number(0) + 1);
}

template <int Index>
__global__ void layer(float* values, float factor) {
  values[blockIdx.x] *= factor;
}

template <int Index>
static void launch_layers(hipStream_t stream, float* values, uint64_t seed) {
  layer<Index><<<64 + Index + seed % 3, 256, 0, stream>>>(values + seed % 977, 2);
  if constexpr (Index > 0) launch_layers<Index - 1>(stream, values, seed * 7 + 1);
}

// STEPS of 50 kernels in changing shapes, a copy and three ranges: a capture to time exports with.
SCENARIO(train) {
  const Roctx roctx;
  hipStream_t stream = warm_stream();
  float *device, *host;
  OK(hipMalloc(&device, 1 << 16));
  OK(hipHostMalloc(&host, 1 << 16));
  for (uint64_t step = 0; step < number(0); step++) {
    roctx.push("step");
    OK(hipMemcpyAsync(device, host, 1 << 16, hipMemcpyHostToDevice, stream));
    for (const char* pass : {"forward", "backward"}) {
      roctx.push(pass);
      launch_layers<24>(stream, device, step);
      roctx.pop();
    }
    if (step % 20 == 0) OK(hipStreamSynchronize(stream));
    roctx.pop();
  }
  OK(hipStreamSynchronize(stream));
}
