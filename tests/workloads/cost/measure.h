// Stopwatches for the cost benchmark. Core 1 is the simulator's; the tracer's threads may use either.
#pragma once

#include <sched.h>

#include <filesystem>
#include <fstream>

#include "workload.h"

inline uint64_t read_clock(clockid_t clock) {
  timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1'000'000'000ull + time.tv_nsec;
}

// Call after the runtime has started its threads, and so the tracer's.
inline void keep_off_the_simulators_core() {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  CPU_SET(0, &cores);
  OK(sched_setaffinity(0, sizeof cores, &cores));
}

// Of the threads that are alive.
inline uint64_t cpu_ns_without_the_simulator() {
  uint64_t total = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    // The kernel's number for a thread's CPU clock.
    const auto clock = static_cast<clockid_t>(~std::stoul(task.path().filename()) << 3 | 6);
    if (name != "simulated-gpu") total += read_clock(clock);
  }
  return total;
}

inline uint64_t peak_memory_kib() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) {}
  uint64_t kib = 0;
  status >> kib;
  return kib;
}

// Adds up the elapsed time and the calling thread's CPU time.
struct Stopwatch {
  uint64_t wall_ns = 0, thread_ns = 0;

  template <class Body>
  void time(Body body) {
    thread_ns -= read_clock(CLOCK_THREAD_CPUTIME_ID);
    wall_ns -= now_ns();
    body();
    wall_ns += now_ns();
    thread_ns += read_clock(CLOCK_THREAD_CPUTIME_ID);
  }

  void print(uint64_t operations, uint64_t dispatches) const {
    report("cost", {{"operations", operations},
                    {"dispatches", dispatches},
                    {"wall_ns", wall_ns},
                    {"thread_ns", thread_ns},
                    {"peak_kib", peak_memory_kib()}});
  }
};
