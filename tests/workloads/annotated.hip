// HIP programs with roctx markers and RCCL. They open those libraries as Python does, in local scope,
// from the paths in $ROCTX, $REGISTER and $RCCL. The width of a launch's grid tells it apart.
#include <dlfcn.h>
#include <hip/hip_runtime.h>

#include <atomic>
#include <csignal>

#include "hip_workload.h"

__global__ void step() {}

// Returns null if the variable is not set.
void* open_library(const char* variable, int scope = RTLD_LOCAL) {
  const char* path = std::getenv(variable);
  void* library = path ? dlopen(path, RTLD_LAZY | scope) : nullptr;
  CHECK(library || !path);
  return library;
}

template <class Result, class... Arguments>
Result call(void* library, const char* name, Arguments... values) {
  void* function = dlsym(library, name);
  CHECK(function);
  return reinterpret_cast<Result (*)(Arguments...)>(function)(values...);
}

void* roctx() {
  static void* library = (open_library("REGISTER"), open_library("ROCTX"));
  return library;
}

int push(const std::string& text) { return call<int>(roctx(), "roctxRangePushA", text.c_str()); }
int pop() { return call<int>(roctx(), "roctxRangePop"); }
void mark(const char* text) { call<void>(roctx(), "roctxMarkA", text); }
uint64_t start(const char* text) { return call<uint64_t>(roctx(), "roctxRangeStartA", text); }
void stop(uint64_t id) { call<void>(roctx(), "roctxRangeStop", id); }

struct Range {
  explicit Range(const std::string& text) { push(text); }
  Range(const Range&) = delete;
  ~Range() { pop(); }
};

void launch(unsigned tag, hipStream_t stream = nullptr) { step<<<tag, 1, 0, stream>>>(); }

// A graph of `count` kernels, tagged from `first` on.
hipGraphExec_t make_graph(hipStream_t stream, unsigned first, unsigned count) {
  hipGraph_t graph;
  hipGraphExec_t replay;
  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeThreadLocal));
  for (unsigned at = 0; at < count; at++) launch(first + at, stream);
  OK(hipStreamEndCapture(stream, &graph));
  OK(hipGraphInstantiate(&replay, graph, nullptr, nullptr, 0));
  OK(hipGraphDestroy(graph));
  return replay;
}

// Six threads share HIP's four queues. In each of 10 steps, thread T launches the tags 1000 T + 1 to
// 10 on its two streams by turns, and replays its graph, with the tags 1000 T + 100 to 119.
SCENARIO(steps) {
  const Range whole("whole");
  OK(hipFree(nullptr));
  on_threads(6, [](unsigned index) {
    const Range mine("thread " + std::to_string(index));
    const Stream streams[2];
    hipGraphExec_t graph = make_graph(streams[0], 1000 * index + 100, 20);
    report("thread", {{"index", index}, {"id", gettid()}});
    for (int turn = 1; turn <= 10; turn++) {
      const Range range("step " + std::to_string(turn));
      for (unsigned tag = 1; tag <= 10; tag++) launch(1000 * index + tag, streams[tag % 2]);
      OK(hipGraphLaunch(graph, streams[0]));
    }
    for (const Stream& stream : streams) OK(hipStreamSynchronize(stream));
    OK(hipGraphExecDestroy(graph));
  });
}

// REPLAYS ranges each replay a graph of KERNELS kernels, without waiting.
SCENARIO(replays) {
  const Stream stream;
  hipGraphExec_t graph = make_graph(stream, 1, number(1));
  for (uint64_t turn = 1; turn <= number(0); turn++) {
    const Range range("replay " + std::to_string(turn));
    OK(hipGraphLaunch(graph, stream));
  }
  OK(hipStreamSynchronize(stream));
}

SCENARIO(transfers) {
  constexpr size_t SIZE = 1 << 20;
  char *host, *device;
  OK(hipHostMalloc(&host, SIZE));
  OK(hipMalloc(&device, 2 * SIZE));
  report("device", {{"address", reinterpret_cast<uint64_t>(device)}});
  const Range range("moves");
  OK(hipMemsetD32(device, 7, 1000));
  for (int turn = 0; turn < 2; turn++) {
    const Stream stream;
    OK(hipMemcpyAsync(device, host, SIZE, hipMemcpyHostToDevice, stream));
    OK(hipMemcpyAsync(device + SIZE, device, 4097, hipMemcpyDeviceToDevice, stream));
    OK(hipStreamSynchronize(stream));
  }
}

// Every kind of marker, well and badly used. It ends as the argument says: "return" or "kill".
SCENARIO(kinds) {
  mark("before any GPU");
  CHECK(push("never closed") == 0);
  launch(1);
  const uint64_t request = start("request");
  launch(2);
  std::thread([=] {
    stop(request);
    CHECK(pop() < 0);
  }).join();
  launch(3);
  stop(request);
  for (const std::string& text : {std::string("=1+1,\"\n\xff"), std::string(100'000, 'x'), std::string()}) {
    const Range range(text);
    launch(4);
  }
  mark(nullptr);
  for (int depth = 1; depth <= 40; depth++) push(std::to_string(depth));
  launch(5);
  for (int depth = 40; depth >= 1; depth--) CHECK(pop() == depth);
  OK(hipDeviceSynchronize());
  if (arguments.at(0) == "kill") raise(SIGKILL);
}

// More markers before the first use of a GPU than are kept.
SCENARIO(long_prelude) {
  for (int turn = 0; turn < 100'000; turn++) const Range range("early");
  const Range range("late");
  launch(1);
  OK(hipDeviceSynchronize());
}

// Five kernels: outside, in "load", twice in "decode, 1", of which once on another thread, and outside.
SCENARIO(phases) {
  launch(1);
  {
    const Range range("load");
    launch(2);
  }
  {
    const Range range("decode, 1");
    launch(3);
    std::thread([] { launch(4); }).join();
  }
  launch(5);
  OK(hipDeviceSynchronize());
}

// What only the SDK's roctx has.
SCENARIO(control) {
  OK(call<int>(roctx(), "roctxNameOsThread", "a name longer than Linux allows"));
  launch(1);
  OK(call<int>(roctx(), "roctxProfilerPause", uint64_t{0}));
  launch(2);
  OK(call<int>(roctx(), "roctxProfilerResume", uint64_t{0}));
  launch(3);
  OK(hipDeviceSynchronize());
}

SCENARIO(no_gpu) {
  for (const char* name : {"roctxRangePushA", "ncclAllReduce"}) CHECK(!dlsym(RTLD_DEFAULT, name));
  const Range range("on the host");
}

// Takes HIP's callback and gives it up again, as torch.profiler does through roctracer. With the
// argument "first", it has the callback before the runtime starts.
SCENARIO(own_profiler) {
  static std::atomic<int> launches;
  using Callback = int (*)(uint32_t, uint32_t, void*);
  const Callback count = [](uint32_t domain, uint32_t operation, void*) {
    launches += domain == 3 && operation == 107;
    return 1;
  };
  if (arguments.at(0) != "first") launch(1);
  call<void>(RTLD_DEFAULT, "hipRegisterTracerCallback", count);
  launch(2);
  checkpoint("profiling");
  launch(3);
  call<void>(RTLD_DEFAULT, "hipRegisterTracerCallback", Callback{});
  CHECK(launches == 2);
  checkpoint("stopped");
  launch(4);
  OK(hipDeviceSynchronize());
}

// Graphs and streams are destroyed as soon as their work is done, while HIP is still completing it.
SCENARIO(short_lives) {
  on_threads(4, [](unsigned) {
    for (int turn = 0; turn < 50; turn++) {
      const Stream stream;
      hipGraphExec_t graph = make_graph(stream, 1, 20);
      for (int replay = 0; replay < 3; replay++) OK(hipGraphLaunch(graph, stream));
      OK(hipStreamSynchronize(stream));
      OK(hipGraphExecDestroy(graph));
    }
  });
}

// Loads $NEWER_HIP beside the real one.
SCENARIO(two_hips) {
  open_library("NEWER_HIP");
  launch(1);
  OK(hipDeviceSynchronize());
}

// What a real RCCL can do without a communicator, for which it would need a real GPU's topology.
SCENARIO(empty_groups) {
  void* rccl = open_library("RCCL");
  OK(hipFree(nullptr));
  OK(call<int>(rccl, "ncclGroupStart"));
  OK(call<int>(rccl, "ncclGroupEnd"));
  CHECK(call<int>(rccl, "ncclGroupEnd") != 0);
}

// The communicator of the stand-in for RCCL.
struct Communicator {
  int rank, ranks;
  void (*launch)(hipStream_t);
};

// An all-reduce, an all-to-all with a count for each rank, and a send and receive in a group.
SCENARIO(collectives) {
  constexpr int FLOAT32 = 7, BFLOAT16 = 9, SUM = 0;
  open_library("REGISTER", RTLD_GLOBAL);
  void* rccl = open_library("RCCL");
  const Stream owner;
  const hipStream_t stream = owner;
  Communicator world{3, 4, [](hipStream_t on) { launch(1, on); }};
  report("world", {{"address", reinterpret_cast<uint64_t>(&world)}});
  const size_t counts[] = {1, 2, 3, 4};
  OK(call<int>(rccl, "ncclAllReduce", counts, counts, size_t{1000}, FLOAT32, SUM, &world, stream));
  OK(call<int>(rccl, "ncclAllToAllv", counts, counts, counts, counts, counts, counts, FLOAT32, &world,
               stream));
  OK(call<int>(rccl, "ncclGroupStart"));
  OK(call<int>(rccl, "ncclSend", counts, size_t{10}, BFLOAT16, 2, &world, stream));
  OK(call<int>(rccl, "ncclRecv", counts, size_t{5}, BFLOAT16, 2, &world, stream));
  OK(call<int>(rccl, "ncclGroupEnd"));
  CHECK(call<int>(rccl, "ncclSend", counts, size_t{1}, FLOAT32, 2, nullptr, stream) == 4);
  OK(hipStreamSynchronize(stream));
}
