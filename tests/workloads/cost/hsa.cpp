// What the cost benchmark times on bare HSA. The first argument is always the number of operations.
#include <deque>
#include <mutex>

#include "cost/measure.h"
#include "hsa_workload.h"

// Sleeps rather than spins, so that the process's CPU time is all work.
static void sleep_until_done(const Signal& signal) {
  while (signal.value() > 0) usleep(200);
}

// Launches in rounds behind a closed barrier, so that the simulator's speed hides nothing.
static void launch_in_rounds(Stopwatch& watch, const std::vector<const Queue*>& queues, const Packet& launch,
                             uint64_t count, uint64_t round) {
  const Signal gate, done;
  for (uint64_t launched = 0; launched < count; launched += round) {
    gate.set(1);
    done.set(static_cast<hsa_signal_value_t>(queues.size()));
    for (auto* queue : queues) queue->submit(barrier(gate));
    watch.time([&] {
      for (uint64_t at = 0; at < round; at++) queues[at & (queues.size() - 1)]->submit(launch);
    });
    for (auto* queue : queues) queue->submit(barrier({}, done));
    gate.set(0);
    sleep_until_done(done);
  }
}

static uint32_t slots_for(uint64_t packets) {
  uint32_t slots = 64;
  while (slots < packets + 64) slots *= 2;
  return slots;
}

// COUNT ROUND QUEUES
SCENARIO(launch) {
  const Session session;
  std::deque<Queue> queues;
  std::vector<const Queue*> all;
  while (all.size() < number(2))
    all.push_back(&queues.emplace_back(session.gpu, slots_for(number(1) / number(2))));
  keep_off_the_simulators_core();
  Stopwatch watch;
  launch_in_rounds(watch, all, session.alpha.launch(), number(0), number(1));
  watch.print(number(0), number(0));
}

// COUNT THREADS, each with a queue of its own.
SCENARIO(launch_on_threads) {
  const Session session;
  Stopwatch total;
  std::mutex lock;
  on_threads(number(1), [&](unsigned) {
    const Queue queue(session.gpu);
    Stopwatch watch;
    launch_in_rounds(watch, {&queue}, session.alpha.launch(), number(0) / number(1), 500);
    const std::lock_guard<std::mutex> held(lock);
    total.thread_ns += watch.thread_ns;
  });
  total.print(number(0), number(0));
}

SCENARIO(launch_long_name) {
  const Session session;
  const Module library(session.gpu, "library");
  keep_off_the_simulators_core();
  Stopwatch watch;
  launch_in_rounds(watch, {&session.queue}, library.kernel(std::string(4096, 'k')).launch(), number(0), 500);
  watch.print(number(0), number(0));
}

static void spin_until(const Signal& signal, hsa_signal_value_t value) {
  while (hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_EQ, value, UINT64_MAX,
                                   HSA_WAIT_STATE_ACTIVE) != value) {}
}

// COUNT VALUE. A signal whose value is not 1 has to be swapped.
SCENARIO(round_trip) {
  const Session session;
  const Signal done;
  const auto value = static_cast<hsa_signal_value_t>(number(1));
  keep_off_the_simulators_core();
  Stopwatch watch;
  watch.time([&] {
    for (uint64_t left = number(0); left > 0; left--) {
      hsa_signal_silent_store_relaxed(done, value);
      session.queue.submit(session.alpha.launch(1, done));
      spin_until(done, value - 1);
    }
  });
  watch.print(number(0), number(0));
}

SCENARIO(copy_round_trip) {
  const Hsa hsa;
  const Agent &gpu = hsa.gpus[0], &cpu = hsa.cpu;
  uint8_t *device = hsa.allocate(gpu, 4096), *host = hsa.allocate(cpu, 4096);
  const Signal done;
  auto copy = [&] {
    hsa_signal_silent_store_relaxed(done, 1);
    OK(hsa_amd_memory_async_copy(device, gpu.handle, host, cpu.handle, 64, 0, nullptr, done));
    spin_until(done, 0);
  };
  copy();
  keep_off_the_simulators_core();
  Stopwatch watch;
  watch.time([&] {
    for (uint64_t left = number(0); left > 0; left--) copy();
  });
  watch.print(number(0), 0);
}

// COUNT THREADS. The call has three arguments, one of them an out-parameter.
SCENARIO(call) {
  const Hsa hsa;
  Stopwatch total;
  std::mutex lock;
  on_threads(number(1), [&](unsigned) {
    Stopwatch watch;
    uint32_t node;
    watch.time([&] {
      for (uint64_t left = number(0) / number(1); left > 0; left--) {
        hsa_agent_get_info(hsa.gpus[0].handle, HSA_AGENT_INFO_NODE, &node);
      }
    });
    const std::lock_guard<std::mutex> held(lock);
    total.thread_ns += watch.thread_ns;
  });
  total.print(number(0), 0);
}

// Loads COUNT copies of a 5 MB code object with 500 kernels, and launches one kernel of each.
SCENARIO(load) {
  const Session session;
  std::deque<Module> libraries;
  Stopwatch watch;
  watch.time([&] {
    while (libraries.size() < number(0)) {
      session.queue.submit(libraries.emplace_back(session.gpu, "library").kernel("kernel_000").launch());
    }
    session.queue.drain();
  });
  watch.print(number(0), number(0));
}

SCENARIO(start_and_exit) {
  const Session session;
  session.queue.submit(session.alpha.launch());
  const Signal done;
  session.queue.submit(barrier({}, done));
  sleep_until_done(done);
  Stopwatch{}.print(1, 1);
}

// MILLISECONDS KERNELS. It sleeps while that many kernels run.
SCENARIO(sleep) {
  const Session session(slots_for(number(1)));
  for (uint64_t left = number(1); left > 0; left--) session.queue.submit(session.alpha.launch());
  usleep(100'000);
  Stopwatch watch;
  const uint64_t before = cpu_ns_without_the_simulator();
  watch.time([] { usleep(number(0) * 1000); });
  watch.thread_ns = cpu_ns_without_the_simulator() - before;
  session.queue.drain();
  watch.print(number(0), number(1));
}
