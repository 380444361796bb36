// Calls whose arguments, allocations and lifetimes are known.
#include <dlfcn.h>

#include "hsa_workload.h"

static uint64_t address(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

SCENARIO(arguments) {
  Session session;
  report("handles", {{"gpu", session.gpu.handle.handle},
                     {"queue", address(session.queue.handle)},
                     {"doorbell", session.queue.handle->doorbell_signal.handle}});
  session.queue.drain();

  char name[] = "no \"such\", kernel";
  hsa_executable_symbol_t symbol;
  CHECK(hsa_executable_get_symbol_by_name(session.module.executable, name, &session.gpu.handle, &symbol));
  std::memset(name, 'x', sizeof name - 1);

  uint32_t lanes = 0;
  char isa[64];
  OK(hsa_agent_get_info(session.gpu.handle, HSA_AGENT_INFO_WAVEFRONT_SIZE, &lanes));
  OK(hsa_agent_get_info(session.gpu.handle, HSA_AGENT_INFO_NAME, isa));
  Signal negative(-5);
  negative.wait(-5);
}

static hsa_status_t take_global_region(hsa_region_t region, void* chosen) {
  hsa_region_segment_t segment;
  OK(hsa_region_get_info(region, HSA_REGION_INFO_SEGMENT, &segment));
  if (segment != HSA_REGION_SEGMENT_GLOBAL) return HSA_STATUS_SUCCESS;
  *static_cast<hsa_region_t*>(chosen) = region;
  return HSA_STATUS_INFO_BREAK;
}

// From a pool of the GPU, one of the CPU, a region and, where the runtime has it, virtual memory.
SCENARIO(allocations) {
  Hsa hsa;
  void* memory;
  for (const Agent& owner : {hsa.gpus[0], hsa.cpu}) {
    OK(hsa_amd_memory_pool_allocate(owner.pool, 3 << 20, 0, &memory));
    report("allocated", {{"address", address(memory)}, {"bytes", 3 << 20}});
    OK(hsa_amd_memory_pool_free(memory));
  }
  CHECK(hsa_amd_memory_pool_allocate(hsa.gpus[0].pool, 1ull << 50, 0, &memory));

  hsa_region_t region;
  CHECK(hsa_agent_iterate_regions(hsa.cpu.handle, take_global_region, &region) == HSA_STATUS_INFO_BREAK);
  OK(hsa_memory_allocate(region, 12'345, &memory));
  report("allocated", {{"address", address(memory)}, {"bytes", 12'345}});
  OK(hsa_memory_free(memory));

#if HSA_AMD_INTERFACE_VERSION_MINOR >= 4
  hsa_amd_vmem_alloc_handle_t handle;
  OK(hsa_amd_vmem_handle_create(hsa.gpus[0].pool, 2 << 20, MEMORY_TYPE_PINNED, 0, &handle));
  report("allocated", {{"address", handle.handle}, {"bytes", 2 << 20}});
  OK(hsa_amd_vmem_handle_release(handle));
#endif
}

// On a second queue: twice a kernel with a little scratch, then one with more than the runtime keeps.
// Last, one on the first queue, which is destroyed with its scratch.
SCENARIO(scratch) {
  Session session;
  Queue queue(session.gpu);
  for (uint32_t bytes : {256, 256, 16384}) {
    Packet packet = session.alpha.launch(bytes);
    packet.private_segment_size = bytes;
    queue.submit(packet);
  }
  queue.drain();
  Packet packet = session.beta.launch();
  packet.private_segment_size = 256;
  session.queue.submit(packet);
  session.queue.drain();
}

// A barrier of each kind on two signals, of which the second falls first.
SCENARIO(barriers) {
  Session session;
  Signal first, second, either, both;
  for (auto [type, done] :
       {std::pair{HSA_PACKET_TYPE_BARRIER_OR, &either}, {HSA_PACKET_TYPE_BARRIER_AND, &both}}) {
    Packet packet = barrier(first, *done);
    packet.header = header(type);
    // The place of the fourth signal.
    packet.kernel_object = second.handle.handle;
    session.queue.submit(packet);
  }
  second.set(0);
  either.wait();
  report("barriers", {{"first", first.handle.handle},
                      {"second", second.handle.handle},
                      {"either", either.handle.handle},
                      {"both", both.handle.handle},
                      {"between", now_ns()}});
  first.set(0);
  both.wait();
}

// Twice a queue and a code object, which may get the addresses that the first ones left.
SCENARIO(lifetimes) {
  Hsa hsa;
  for (uint32_t slots : {64, 128}) {
    uint64_t before = now_ns(), during;
    {
      Module module(hsa.gpus[0]);
      Queue queue(hsa.gpus[0], slots);
      during = now_ns();
      queue.drain();
    }
    report("life", {{"slots", slots}, {"before", before}, {"during", during}, {"after", now_ns()}});
  }
}

// Two threads that wait for ever, on one signal and on either of two.
SCENARIO(waits) {
  Hsa hsa;
  Signal one, other;
  on_threads(2, [&](unsigned thread) {
    report("waiter",
           {{"kind", thread}, {"id", gettid()}, {"one", one.handle.handle}, {"other", other.handle.handle}});
    if (thread == 0) return one.wait();
    hsa_signal_t signals[] = {one, other};
    hsa_signal_condition_t conditions[] = {HSA_SIGNAL_CONDITION_EQ, HSA_SIGNAL_CONDITION_GTE};
    hsa_signal_value_t values[] = {0, 7}, seen;
    hsa_amd_signal_wait_any(2, signals, conditions, values, UINT64_MAX, HSA_WAIT_STATE_BLOCKED, &seen);
  });
}

[[gnu::noinline]] static void ask_for_text() {
  const char* text;
  OK((report("frame", {{"line", __LINE__}}), hsa_status_string(HSA_STATUS_ERROR, &text)));
}

// The same call three times, with a library unloaded in between.
SCENARIO(stacks) {
  Hsa hsa;
  for (int turn = 0; turn < 3; turn++) {
    report("frame", {{"line", __LINE__}}), ask_for_text();
    void* library = dlopen("libresolv.so.2", RTLD_NOW);
    CHECK(library && dlclose(library) == 0);
  }
}
