// A program that does what the lines of its input say, so that a test can act between the steps.
#include <atomic>
#include <fstream>
#include <iostream>
#include <random>

#include "hsa_workload.h"

namespace {

struct Program {
  Session session;
  Module shapes{session.gpu, "shapes"};
  // Each launch is as wide as its number, from 1.
  std::atomic<uint32_t> launched{0};
  std::mt19937 random;

  void launch(const Queue& queue, const Kernel& kernel) { queue.submit(kernel.launch(++launched)); }

  // A call that fails, with a name that takes over 200 bytes of the capture.
  void bulky_call() {
    std::string name = "after_" + std::to_string(launched) + "_";
    while (name.size() < 240) name += static_cast<char>('a' + random() % 26);
    hsa_executable_symbol_t symbol;
    CHECK(hsa_executable_get_symbol_by_name(shapes.executable, name.c_str(), &shapes.agent, &symbol));
  }

  // alpha, beta and physics::advance<float, 3>, a fill of 64 bytes and a call to hsa_status_string.
  void mixed() {
    launch(session.queue, session.alpha);
    launch(session.queue, session.beta);
    launch(session.queue, shapes.kernel("_ZN7physics7advanceIfLi3EEEvPT_i"));
    uint8_t* memory = session.hsa.allocate(session.hsa.cpu, 4096);
    OK(hsa_amd_memory_fill(memory, 7, 16));
    OK(hsa_amd_memory_pool_free(memory));
    const char* text;
    OK(hsa_status_string(HSA_STATUS_ERROR, &text));
  }

  void bulk() {
    launch(session.queue, session.alpha);
    for (int call = 0; call < 4; call++) bulky_call();
  }

  // One kernel, with a thread, a queue and a code object of its own.
  void churn() {
    on_threads(1, [&](unsigned) {
      Module module(session.gpu, "twin");
      Queue queue(session.gpu, 64);
      launch(queue, module.kernel("gamma"));
      queue.drain();
    });
  }

  // A thread that waits for beta, which is behind a barrier that opens on `release`.
  Signal gate, finished;
  Queue blocked{session.gpu};
  std::thread waiter;
  void block() {
    blocked.submit(barrier(gate));
    blocked.submit(session.beta.launch(++launched, finished));
    waiter = std::thread([&] { finished.wait(); });
  }
  void release() {
    gate.set(0);
    waiter.join();
  }

  // Eight threads that launch, on four queues and with every kind of signal, until `halt`.
  std::atomic<bool> is_halted{false};
  std::thread crowd;
  void dispatch_until_halted() {
    const Queue queues[] = {Queue(session.gpu), Queue(session.gpu), Queue(session.gpu), Queue(session.gpu)};
    on_threads(8, [&](unsigned thread) {
      const Queue& queue = queues[thread % 4];
      Signal own, counter;
      while (!is_halted) {
        own.set(1);
        counter.set(2);
        launch(queue, session.alpha);
        for (const Signal* signal : {&counter, &own, &counter})
          queue.submit(session.beta.launch(++launched, *signal));
        usleep(4000);
        own.wait();
        counter.wait();
      }
    });
  }

  void step(const std::string& word) {
    if (word == "mixed") return mixed();
    if (word == "bulk") return bulk();
    if (word == "churn") return churn();
    if (word == "block") return block();
    if (word == "release") return release();
    if (word == "crowd") return void(crowd = std::thread([&] { dispatch_until_halted(); }));
    if (word == "halt") return is_halted = true, crowd.join();
    if (word == "exit") std::exit(0);
    if (word == "_exit") _exit(0);
    if (word == "abort") std::abort();
    CHECK(word == "nothing");
  }
};

uint64_t resident_bytes() {
  uint64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * getpagesize();
}

}  // namespace

// Takes lines such as `bulk 1000`, and answers each when all its kernels have finished.
SCENARIO(serve) {
  Program program;
  std::string word;
  for (uint64_t count; std::cin >> word >> count;) {
    const uint64_t before = now_ns();
    while (count--) program.step(word);
    program.session.queue.drain();
    report("done", {{"launched", program.launched},
                    {"resident", resident_bytes()},
                    {"before", before},
                    {"after", now_ns()}});
  }
}

// COUNT times `mixed`.
SCENARIO(mixed) {
  Program program;
  for (uint64_t turn = 0; turn < number(0); turn++) {
    program.mixed();
    program.session.queue.drain();
  }
}
