// Work in phases, between which the disk or the clocks change.
#include <dlfcn.h>

#include "hsa_workload.h"

// Kernels carry the signal, so that nothing else is submitted. With a wait after each thousand, their
// completions are recorded in step, however late the collector is.
static void launch_and_wait(Session& session, const Kernel& kernel, uint64_t count) {
  static uint32_t tag = 0;
  Signal done;
  for (uint64_t left = count; left > 0; left--) {
    const bool waits = left % 1000 == 1;
    session.queue.submit(kernel.launch(++tag, waits ? done.handle : hsa_signal_t{}));
    if (waits) done.wait();
    if (waits && left > 1) done.set(1);
  }
}

// One phase for each argument, of that many kernels: alpha in the first, beta in the others.
SCENARIO(paused) {
  Session session;
  for (size_t phase = 0; phase < arguments.size(); phase++) {
    launch_and_wait(session, phase == 0 ? session.alpha : session.beta, number(phase));
    checkpoint("done");
  }
}

// From tools/time_machine.cpp.
static void skip_time(uint64_t ns) {
  auto skip = reinterpret_cast<void (*)(uint64_t)>(dlsym(RTLD_DEFAULT, "skip_time"));
  CHECK(skip);
  skip(ns);
}

// STEPS times, SECONDS pass and two kernels run. The process then dies at once.
SCENARIO(long_run) {
  Session session;
  launch_and_wait(session, session.alpha, 2);
  for (uint64_t step = 0; step < number(0); step++) {
    skip_time(number(1) * 1'000'000'000);
    launch_and_wait(session, session.alpha, 2);
  }
  _exit(0);
}

// The machine sleeps until each of these times, in seconds since boot.
SCENARIO(suspends) {
  Session session;
  for (size_t phase = 0; phase <= arguments.size(); phase++) {
    uint64_t start = now_ns();
    launch_and_wait(session, session.alpha, 10);
    report("phase", {{"start", start}, {"end", now_ns()}});
    if (phase == arguments.size()) break;
    // Processes are frozen for a while on either side, while the counters still run.
    usleep(200'000);
    skip_time(number(phase) * 1'000'000'000 - now_ns());
    usleep(200'000);
  }
}
