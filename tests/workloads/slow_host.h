// A host that takes longer to prepare each launch than the GPU takes to run it.
#pragma once

#include "workload.h"

inline void spin(uint64_t ns) {
  for (uint64_t until = now_ns() + ns; now_ns() < until;) {}
}

// A busy machine breaks up a slow pace, and its simulator lags behind a quick one. So there are three.
template <class Launch>
void launch_slowly(Launch launch) {
  for (uint64_t pace_ns : {90'000, 30'000, 10'000}) {
    for (uint64_t turn = 0; turn < 60'000'000 / pace_ns; turn++) {
      spin(pace_ns);
      launch();
    }
  }
}
