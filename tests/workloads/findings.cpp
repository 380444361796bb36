// Each scenario plants one problem if its argument is 1, and is its healthy twin if that is 0.
#include <list>

#include "hsa_workload.h"
#include "slow_host.h"

static bool is_planted() { return number(0) == 1; }

// In the twin, fewer and longer kernels hide the host's time.
SCENARIO(launch_bound) {
  Session session(16384);
  if (is_planted()) launch_slowly([&] { session.queue.submit(session.alpha.launch()); });
  for (int launch = 0; launch < 100 && !is_planted(); launch++) {
    spin(60'000);
    session.queue.submit(session.beta.launch());
  }
  session.queue.drain();
}

SCENARIO(needless_sync) {
  Session session;
  Signal done;
  for (int launch = 0; launch < 100; launch++) {
    bool waits = is_planted() || launch == 99;
    done.set(1);
    session.queue.submit(session.alpha.launch(1, waits ? done.handle : hsa_signal_t{}));
    if (waits) done.wait();
  }
}

SCENARIO(small_copies) {
  constexpr size_t SIZE = 200 * 512;
  Hsa hsa;
  uint8_t *host = hsa.allocate(hsa.cpu, SIZE), *device = hsa.allocate(hsa.gpus[0], SIZE);
  size_t piece = is_planted() ? 512 : SIZE;
  std::list<Signal> copies;
  for (size_t at = 0; at < SIZE; at += piece) {
    OK(hsa_amd_memory_async_copy(device + at, hsa.gpus[0].handle, host + at, hsa.cpu.handle, piece, 0,
                                 nullptr, copies.emplace_back()));
  }
  for (auto& done : copies) done.wait();
  for (auto* memory : {host, device}) OK(hsa_amd_memory_pool_free(memory));
}

SCENARIO(spills) {
  Session session;
  Module shapes(session.gpu, "shapes");
  session.queue.submit(shapes.kernel(is_planted() ? "scratch" : "registers").launch());
  session.queue.drain();
}

SCENARIO(allocation_in_loop) {
  Session session;
  auto allocate = [&] { return session.hsa.allocate(session.hsa.cpu, 4 << 20); };
  uint8_t* memory = allocate();
  for (int launch = 0; launch < 200; launch++) {
    session.queue.submit(session.alpha.launch());
    if (!is_planted()) continue;
    OK(hsa_amd_memory_pool_free(memory));
    memory = allocate();
  }
  session.queue.drain();
  OK(hsa_amd_memory_pool_free(memory));
}

// Both ask a question that has no answer, which is no failure.
SCENARIO(failed_calls) {
  Session session;
  hsa_executable_symbol_t symbol;
  CHECK(hsa_executable_get_symbol_by_name(session.module.executable, "absent", &session.gpu.handle, &symbol));
  void* memory;
  if (is_planted()) CHECK(hsa_amd_memory_pool_allocate(session.gpu.pool, 0, 0, &memory));
}

// Other threads destroy what this one made, and handles are reused.
SCENARIO(leaks) {
  Hsa hsa;
  for (int round = 0; round < 3; round++) {
    auto *first = new Signal, *second = new Signal;
    auto* queue = new Queue(hsa.gpus[0]);
    uint8_t* memory = hsa.allocate(hsa.gpus[0], 8192);
    if (is_planted() && round == 2) {
      report(
          "leaked",
          {{"first", first->handle.handle}, {"second", second->handle.handle}, {"queue", queue->handle->id}});
      return;  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): the leak is the point
    }
    on_threads(1, [&](unsigned) {
      delete first, delete second, delete queue;
      OK(hsa_amd_memory_pool_free(memory));
    });
  }
}

// Two GPUs stand for two ranks. Their collective ends on both at the same time:
// where one computes for longer before it, the other's takes longer.
SCENARIO(late_rank) {
  Hsa hsa;
  on_threads(2, [&](unsigned rank) {
    Module module(hsa.gpus.at(rank), "collectives");
    Queue queue(hsa.gpus[rank]);
    bool is_late = is_planted() && rank == 1, waits = is_planted() && rank == 0;
    for (int step = 0; step < 10; step++) {
      queue.submit(module.kernel(is_late ? "slow_layer" : "layer").launch());
      queue.submit(module.kernel(waits ? "_Z10ncclKerneli" : "_Z10ncclKernelf").launch());
    }
    queue.drain();
  });
}

// The GPU waits for a host that sleeps, for one that waits, and then for a barrier.
SCENARIO(gaps) {
  Session session;
  Signal gate, never, started;
  session.queue.submit(session.alpha.launch());
  session.queue.drain();
  usleep(700'000);
  session.queue.submit(session.beta.launch());
  session.queue.drain();
  uint64_t ticks_per_second;
  OK(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY, &ticks_per_second));
  for (uint64_t until = now_ns() + 700'000'000; now_ns() < until;) {
    hsa_signal_wait_relaxed(never, HSA_SIGNAL_CONDITION_EQ, 0, ticks_per_second / 10, HSA_WAIT_STATE_BLOCKED);
  }
  uint64_t index = session.queue.reserve(3);
  session.queue.write(index, session.alpha.launch(1, started));
  session.queue.write(index + 1, barrier(gate));
  session.queue.write(index + 2, session.beta.launch());
  session.queue.ring(index + 2);
  started.wait();
  usleep(100'000);
  gate.set(0);
  session.queue.drain();
  report("gate", {{"handle", gate.handle.handle}});
}

// Kernels of several shapes on two queues, and copies both ways, for statistics.
SCENARIO(mixture) {
  Session session;
  Queue other(session.gpu);
  Module shapes(session.gpu, "shapes");
  const Kernel kernels[] = {session.alpha, session.beta, shapes.kernel("registers"),
                            shapes.kernel("lds_3000")};
  uint8_t *host = session.hsa.allocate(session.hsa.cpu, 1 << 20),
          *device = session.hsa.allocate(session.gpu, 1 << 20);
  for (unsigned launch = 0; launch < 600; launch++) {
    (launch % 3 ? session.queue : other).submit(kernels[launch % 4].launch(1 + launch / 300));
    if (launch % 50) continue;
    Signal done;
    hsa_agent_t cpu = session.hsa.cpu.handle, gpu = session.gpu.handle;
    size_t size = 1 + launch * launch;
    OK(launch % 100 ? hsa_amd_memory_async_copy(host, cpu, device, gpu, size, 0, nullptr, done)
                    : hsa_amd_memory_async_copy(device, gpu, host, cpu, size, 0, nullptr, done));
    done.wait();
  }
  session.queue.drain();
  other.drain();
  for (auto* memory : {host, device}) OK(hsa_amd_memory_pool_free(memory));
}

// Stands still with one kernel in flight, for `top`.
SCENARIO(live) {
  Session session;
  for (int launch = 0; launch < 20; launch++) session.queue.submit(session.alpha.launch());
  session.queue.drain();
  session.queue.submit(session.beta.launch());
  checkpoint("running");
  _exit(0);
}
