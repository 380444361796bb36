// Programs that are stuck when they print "stuck". A line on stdin frees those that can be freed.
#include <atomic>

#include "hsa_workload.h"

void report_signal(const char* name, const Signal& signal) {
  report(name, {{"handle", signal.handle.handle}});
}

// Waits for `done` on the main thread, while another waits for the test and then calls `release`.
template <class Release>
void wait_until_released(const Signal& done, Release release) {
  report("main", {{"thread", static_cast<uint64_t>(getpid())}});
  std::thread helper([&] {
    checkpoint("stuck");
    release();
  });
  done.wait();
  helper.join();
}

// Each queue waits for the other's last packet: a kernel, or with the argument 0 a barrier.
SCENARIO(deadlock) {
  Session session;
  Queue second(session.gpu);
  Signal first_done, second_done;
  auto last = [](const Kernel& kernel, const Signal& done) {
    return number(0) ? kernel.launch(5, done) : barrier({}, done);
  };
  session.queue.submit(session.alpha.launch());
  session.queue.drain();
  session.queue.submit(barrier(second_done));
  session.queue.submit(last(session.alpha, first_done));
  second.submit(barrier(first_done));
  second.submit(last(session.beta, second_done));
  report_signal("first_done", first_done);
  wait_until_released(first_done, [&] { second_done.set(0); });
  second.drain();
}

SCENARIO(forgotten_signal) {
  Session session;
  Signal gate, done;
  session.queue.submit(barrier(gate));
  session.queue.submit(session.alpha.launch(1, done));
  report_signal("gate", gate);
  wait_until_released(done, [&] { gate.set(0); });
}

SCENARIO(waits_for_a_copy) {
  Session session;
  Signal gate, copied, done;
  uint8_t *from = session.hsa.allocate(session.hsa.cpu, 4096), *to = session.hsa.allocate(session.gpu, 4096);
  OK(hsa_amd_memory_async_copy(to, session.gpu.handle, from, session.hsa.cpu.handle, 4096, 1, &gate.handle,
                               copied));
  session.queue.submit(barrier(copied, done));
  wait_until_released(done, [&] { gate.set(0); });
}

SCENARIO(unfilled) {
  Session session;
  Signal done;
  session.queue.submit(session.alpha.launch());
  session.queue.drain();
  const uint64_t hole = session.queue.reserve();
  session.queue.submit(session.beta.launch(2, done));
  wait_until_released(done, [&] {
    session.queue.write(hole, session.alpha.launch());
    session.queue.ring(hole + 1);
  });
}

SCENARIO(unrung) {
  Session session;
  Signal done;
  const uint64_t index = session.queue.reserve();
  session.queue.write(index, session.beta.launch(2, done));
  wait_until_released(done, [&] { session.queue.ring(index); });
}

// The rank given as the argument is held up before the collective. The test makes the others' endless.
SCENARIO(collective) {
  Session session;
  const Module module(session.gpu, "collectives");
  const char* rank = std::getenv("RANK");
  CHECK(rank);
  session.queue.submit(module.kernel("_Z10ncclKerneli").launch());
  session.queue.drain();
  if (std::stoull(rank) != number(0)) session.queue.submit(module.kernel("_Z10ncclKernelf").launch());
  checkpoint("stuck");
  _exit(0);
}

// Launches, copies and checks until a line comes on stdin.
SCENARIO(healthy) {
  Session session;
  std::atomic<bool> goes_on{true};
  std::thread helper([&] {
    checkpoint("busy");
    goes_on = false;
  });
  constexpr size_t BYTES = 4096;
  uint8_t *host = session.hsa.allocate(session.hsa.cpu, BYTES),
          *device = session.hsa.allocate(session.gpu, BYTES);
  unsigned rounds = 0;
  for (; goes_on; rounds++) {
    for (uint32_t tag = 1; tag <= 8; tag++) session.queue.submit(session.alpha.launch(tag));
    const auto sent = pattern(BYTES, rounds);
    std::memcpy(host, sent.data(), BYTES);
    Signal copied;
    OK(hsa_amd_memory_async_copy(device, session.gpu.handle, host, session.hsa.cpu.handle, BYTES, 0, nullptr,
                                 copied));
    copied.wait();
    CHECK(std::memcmp(device, sent.data(), BYTES) == 0);
    session.queue.drain();
  }
  helper.join();
  report("ran", {{"kernels", 8ull * rounds}});
}

// The test makes beta fail. With the argument 1 the queue has a callback, and the program goes on.
SCENARIO(queue_error) {
  Session session;
  Signal failed;
  auto on_error = [](hsa_status_t status, hsa_queue_t*, void* signal) {
    report("callback", {{"status", status}});
    static_cast<Signal*>(signal)->set(0);
  };
  hsa_queue_t* usual = session.queue.handle;
  OK(hsa_queue_create(session.gpu.handle, 64, HSA_QUEUE_TYPE_MULTI, number(0) ? +on_error : nullptr, &failed,
                      UINT32_MAX, UINT32_MAX, &session.queue.handle));
  session.queue.submit(session.beta.launch(3));
  failed.wait();
  OK(hsa_queue_destroy(usual));
}

// Queues with a callback each. The last one runs beta.
template <int NTH = 0>
void create_queues(Session& session, Signal& failed) {
  auto on_error = [](hsa_status_t, hsa_queue_t*, void* signal) {
    report("callback", {{"nth", NTH}});
    static_cast<Signal*>(signal)->set(0);
  };
  OK(hsa_queue_destroy(session.queue.handle));
  OK(hsa_queue_create(session.gpu.handle, 64, HSA_QUEUE_TYPE_MULTI, on_error, &failed, UINT32_MAX, UINT32_MAX,
                      &session.queue.handle));
  if constexpr (NTH < 11) create_queues<NTH + 1>(session, failed);
}

SCENARIO(many_callbacks) {
  Session session;
  Signal failed;
  create_queues(session, failed);
  session.queue.submit(session.beta.launch());
  failed.wait();
}

// A handler of the program claims the fault, so the runtime does not abort.
SCENARIO(claims_the_fault) {
  Session session;
  Signal failed;
  auto on_event = [](const hsa_amd_event_t*, void* signal) {
    static_cast<Signal*>(signal)->set(0);
    return HSA_STATUS_SUCCESS;
  };
  OK(hsa_amd_register_system_event_handler(on_event, &failed));
  checkpoint("ready");
  session.queue.submit(session.beta.launch(3));
  failed.wait();
  std::exit(7);
}
