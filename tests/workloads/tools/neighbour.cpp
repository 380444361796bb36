// Another tool on the same tables. It counts what it sees, and reports that when it is unloaded.
// NEIGHBOUR says how it treats queues, after the tools that users have:
//   wrappers  only wraps calls
//   observer  watches packets through an intercept queue
//   swapper   also gives each kernel its own signal, and passes completion and stamps on (rocprofiler v1)
//   follower  also does, but moves the original signal to a barrier behind the kernel (rocprofiler-sdk)
#define AMD_INTERNAL_BUILD
#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa_api_trace.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

extern "C" {
std::atomic<int64_t> live_signals;
}

namespace {

CoreApiTable core;
AmdExtTable amd;
std::string style;
std::atomic<uint64_t> queues, doorbells, kernels, timed;

struct Swap {
  hsa_signal_t own, original;
};

amd_signal_t& memory_of(hsa_signal_t signal) { return *reinterpret_cast<amd_signal_t*>(signal.handle); }

bool on_completion(hsa_signal_value_t, void* data) {
  const Swap swap = *static_cast<Swap*>(data);
  delete static_cast<Swap*>(data);
  timed += memory_of(swap.own).end_ts != 0;
  if (swap.original.handle) {
    memory_of(swap.original).start_ts = memory_of(swap.own).start_ts;
    memory_of(swap.original).end_ts = memory_of(swap.own).end_ts;
    core.hsa_signal_subtract_screlease_fn(swap.original, 1);
  }
  core.hsa_signal_destroy_fn(swap.own);
  return false;
}

void on_packets(const void* packets, uint64_t count, uint64_t, void*,
                hsa_amd_queue_intercept_packet_writer write) {
  std::vector<hsa_kernel_dispatch_packet_t> rewritten;
  for (uint64_t at = 0; at < count; at++) {
    auto& packet = rewritten.emplace_back(static_cast<const hsa_kernel_dispatch_packet_t*>(packets)[at]);
    if ((packet.header & 0xff) != HSA_PACKET_TYPE_KERNEL_DISPATCH) continue;
    kernels++;
    if (style == "observer") continue;
    auto* swap = new Swap{{}, packet.completion_signal};
    core.hsa_signal_create_fn(1, 0, nullptr, &swap->own);
    packet.completion_signal = swap->own;
    if (style == "follower" && swap->original.handle) {
      auto& barrier = rewritten.emplace_back();
      barrier.header = HSA_PACKET_TYPE_BARRIER_AND | 1 << HSA_PACKET_HEADER_BARRIER;
      std::swap(barrier.completion_signal, swap->original);
    }
    amd.hsa_amd_signal_async_handler_fn(swap->own, HSA_SIGNAL_CONDITION_LT, 1, on_completion, swap);
  }
  write(rewritten.data(), rewritten.size());
}

hsa_status_t create_queue(hsa_agent_t agent, uint32_t slots, hsa_queue_type32_t type,
                          void (*on_error)(hsa_status_t, hsa_queue_t*, void*), void* data, uint32_t scratch,
                          uint32_t lds, hsa_queue_t** queue) {
  queues++;
  auto create = style == "wrappers" ? core.hsa_queue_create_fn : amd.hsa_amd_queue_intercept_create_fn;
  const hsa_status_t status = create(agent, slots, type, on_error, data, scratch, lds, queue);
  if (status != HSA_STATUS_SUCCESS || style == "wrappers") return status;
  amd.hsa_amd_profiling_set_profiler_enabled_fn(*queue, 1);
  return amd.hsa_amd_queue_intercept_register_fn(*queue, on_packets, nullptr);
}

void store(hsa_signal_t signal, hsa_signal_value_t value) {
  doorbells += memory_of(signal).kind != AMD_SIGNAL_KIND_USER;
  if (std::getenv("NEIGHBOUR_INTERRUPTS")) std::raise(SIGUSR1);
  core.hsa_signal_store_screlease_fn(signal, value);
}

}  // namespace

extern "C" bool OnLoad(HsaApiTable* table, uint64_t, uint64_t, const char* const*) {
  style = std::getenv("NEIGHBOUR");
  core = *table->core_;
  amd = *table->amd_ext_;
  table->core_->hsa_queue_create_fn = create_queue;
  table->core_->hsa_signal_store_screlease_fn = store;
  table->amd_ext_->hsa_amd_signal_create_fn = [](auto... arguments) {
    live_signals++;
    return amd.hsa_amd_signal_create_fn(arguments...);
  };
  table->core_->hsa_signal_create_fn = [](auto... arguments) {
    live_signals++;
    return core.hsa_signal_create_fn(arguments...);
  };
  table->core_->hsa_signal_destroy_fn = [](hsa_signal_t signal) {
    const hsa_status_t status = core.hsa_signal_destroy_fn(signal);
    live_signals -= status == HSA_STATUS_SUCCESS;
    return status;
  };
  return true;
}

extern "C" void OnUnload() {
  std::printf("neighbour queues=%lu doorbells=%lu kernels=%lu timed=%lu signals=%ld\n", queues.load(),
              doorbells.load(), kernels.load(), timed.load(), live_signals.load());
}
