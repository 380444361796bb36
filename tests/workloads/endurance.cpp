// Long runs, which report what the process holds as they go.
#include <dlfcn.h>

#include <atomic>
#include <filesystem>
#include <fstream>

#include "hsa_workload.h"

uint64_t entries_in(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), std::filesystem::directory_iterator());
}

// The first argument is the neighbour tool. Loaded before the tracer, it counts the tracer's signals too.
void report_holdings() {
  uint64_t pages;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  void* neighbour = dlopen(arguments.at(0).c_str(), RTLD_NOW | RTLD_NOLOAD);
  const auto* signals = static_cast<std::atomic<int64_t>*>(dlsym(neighbour, "live_signals"));
  report("holds", {{"resident_kib", pages * 4},
                   {"signals", signals->load()},
                   {"descriptors", entries_in("/proc/self/fd")},
                   {"threads", entries_in("/proc/self/task")}});
}

// ROUNDS times, two new threads make a queue each and launch 5000 kernels on it. Most have no
// signal; some have a new one, and some share a counter. With PAUSES, each round ends in a checkpoint.
SCENARIO(churn) {
  Session session;
  for (uint64_t round = 0; round < number(1); round++) {
    on_threads(2, [&](unsigned) {
      const Queue queue(session.gpu);
      for (int stretch = 0; stretch < 5; stretch++) {
        const Signal counter(10), last;
        for (uint32_t tag = 1; tag < 1000; tag++)
          queue.submit(session.alpha.launch(tag, tag % 100 == 1 ? counter : hsa_signal_t{}));
        queue.submit(session.beta.launch(1000, last));
        last.wait();
        counter.wait();
      }
    });
    report_holdings();
    if (number(2)) checkpoint("round");
  }
}

// A graph of 2000 kernels is replayed 200 times, as fast as the ring takes it.
SCENARIO(replays) {
  Session session(16384);
  for (int replay = 0; replay < 200; replay++) {
    const uint64_t first = session.queue.reserve(2000);
    for (uint32_t at = 2000; at-- > 0;) session.queue.write(first + at, session.alpha.launch(at + 1));
    session.queue.ring(first + 1999);
  }
  session.queue.drain();
  report_holdings();
}
