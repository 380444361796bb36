// What the cost benchmark times through HIP. The first argument is the number of launches.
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

SCENARIO(launch) {
  hipStream_t stream = warm_stream();
  Stopwatch watch;
  watch.time([&] {
    launch(stream, number(0));
    OK(hipStreamSynchronize(stream));
  });
  watch.print(number(0), number(0) + 1);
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
