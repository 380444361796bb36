// Producers that go around the API, and runtimes that go around the tool.
#include <hsa/amd_hsa_queue.h>

#include "hsa_workload.h"

uint64_t reserve_directly(const Queue& queue) {
  return __atomic_fetch_add(&reinterpret_cast<amd_queue_t*>(queue.handle)->write_dispatch_id, 1,
                            __ATOMIC_SEQ_CST);
}

void ring_directly(const Queue& queue, uint64_t index) {
  *reinterpret_cast<amd_signal_t*>(queue.handle->doorbell_signal.handle)->hardware_doorbell_ptr = index;
}

// 100 alphas through the API, then 100 betas whose INDEX or DOORBELL, or both, are written directly,
// then 100 alphas on another queue.
SCENARIO(direct) {
  Session session(64);
  const Queue& queue = session.queue;
  Signal done;
  for (uint32_t tag = 1; tag <= 100; tag++) queue.submit(session.alpha.launch(tag));
  for (uint32_t tag = 1; tag <= 100; tag++) {
    const uint64_t index = number(0) ? reserve_directly(queue) : queue.reserve();
    queue.write(index, session.beta.launch(tag, tag == 100 ? done : hsa_signal_t{}));
    number(1) ? ring_directly(queue, index) : queue.ring(index);
  }
  done.wait();
  const Queue other(session.gpu);
  for (uint32_t tag = 1; tag <= 100; tag++) other.submit(session.alpha.launch(tag));
  other.drain();
}

// Fills a ring of 64 once, and for 10 laps writes only headers. Slots have no signal, a private one or a
// counter.
SCENARIO(headers_only) {
  Session session(64);
  Signal last, counter;
  auto* ring = static_cast<Packet*>(session.queue.handle->base_address);
  for (uint32_t slot = 0; slot < 64; slot++) {
    Packet packet = session.alpha.launch(slot + 1, slot == 63 ? last : slot % 8 ? hsa_signal_t{} : counter);
    packet.header = HSA_PACKET_TYPE_INVALID;
    ring[slot] = packet;
  }
  for (int lap = 0; lap < 10; lap++) {
    last.set(1);
    counter.set(8);
    for (uint32_t slot = 0; slot < 64; slot++) {
      const uint64_t index = session.queue.reserve();
      while (index - hsa_queue_load_read_index_scacquire(session.queue.handle) >= 64) sched_yield();
      __atomic_store_n(&ring[slot].header, header(HSA_PACKET_TYPE_KERNEL_DISPATCH), __ATOMIC_RELEASE);
      session.queue.ring(index);
    }
    last.wait();
    counter.wait();
  }
}

// HIP 6.3 copies a graph's packet header first. Here a thread is stopped after the header, while the
// owner of the slot before rings.
SCENARIO(header_first) {
  Session session(64);
  const Queue& queue = session.queue;
  const uint64_t earlier = queue.reserve();
  on_threads(1, [&](unsigned) {
    const uint64_t later = queue.reserve();
    const Packet packet = session.beta.launch(2);
    Packet& slot = static_cast<Packet*>(queue.handle->base_address)[later];
    __atomic_store_n(&slot.header, packet.header, __ATOMIC_RELEASE);
    on_threads(1, [&](unsigned) {
      queue.write(earlier, session.alpha.launch(1));
      queue.ring(earlier);
    });
    slot = packet;
    queue.ring(later);
  });
  queue.drain();
}

// The runtime has one cooperative queue for all who ask. 10 kernels run after the first has let go.
SCENARIO(cooperative) {
  Session session;
  Queue shared(session.gpu);
  OK(hsa_queue_destroy(shared.handle));
  hsa_queue_t* first;
  for (hsa_queue_t** handle : {&first, &shared.handle})
    OK(hsa_queue_create(session.gpu.handle, 64, HSA_QUEUE_TYPE_COOPERATIVE, nullptr, nullptr, 0, 0, handle));
  CHECK(first == shared.handle);
  Signal gate;
  shared.submit(barrier(gate));
  for (uint32_t tag = 1; tag <= 10; tag++) shared.submit(session.alpha.launch(tag));
  OK(hsa_queue_destroy(first));
  gate.set(0);
  shared.drain();
}

// Stands in for a runtime whose rocprofiler-register has found a tool, as under PyTorch: it reads
// HSA_TOOLS_LIB only if asked to, and with NEVER not even then. 10 kernels.
SCENARIO(registered) {
  const char* asked = std::getenv("HSA_TOOLS_ROCPROFILER_V1_TOOLS");
  if (number(0) || !asked || std::atoi(asked) == 0) unsetenv("HSA_TOOLS_LIB");
  Session session;
  for (uint32_t tag = 1; tag <= 10; tag++) session.queue.submit(session.alpha.launch(tag));
  session.queue.drain();
}
