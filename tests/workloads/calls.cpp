// HSA calls whose number, threads and times are known.
#include "hsa_workload.h"

// Each of THREADS threads calls hsa_status_string COUNT times, between two readings of the clock.
SCENARIO(threads) {
  Hsa hsa;
  on_threads(number(0), [](unsigned) {
    const uint64_t count = number(1), before = now_ns();
    const char* text;
    for (uint64_t call = 0; call < count; call++) OK(hsa_status_string(HSA_STATUS_ERROR, &text));
    report("thread", {{"id", gettid()}, {"before", before}, {"after", now_ns()}});
  });
}

// A wait that lasts until another thread ends it, and a call that fails.
SCENARIO(outcomes) {
  Hsa hsa;
  Signal signal;
  on_threads(2, [&](unsigned thread) {
    if (thread == 0) return signal.wait();
    usleep(20'000);
    report("release", {{"time", now_ns()}});
    signal.set(0);
  });
  uint32_t node;
  CHECK(hsa_agent_get_info(hsa_agent_t{}, HSA_AGENT_INFO_NODE, &node) == HSA_STATUS_ERROR_INVALID_AGENT);
}
