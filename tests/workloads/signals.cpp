// The ways in which programs use completion signals.
#include "hsa_workload.h"

// One signal, set once to 200, counts down the kernels of two queues.
SCENARIO(counter_set_once) {
  Session session;
  Queue other(session.gpu);
  Signal left(200);
  for (uint32_t tag = 1; tag <= 200; tag++)
    (tag % 3 ? session.queue : other).submit(session.alpha.launch(tag, left));
  left.wait();
}

// One signal is raised before each of 300 launches. Its value is often 1 with more work to come.
SCENARIO(counter_raised) {
  Session session;
  Signal in_flight(0);
  for (uint32_t tag = 1; tag <= 300; tag++) {
    hsa_signal_add_screlease(in_flight, 1);
    session.queue.submit(session.alpha.launch(tag, in_flight));
    if (tag % 10 == 0) in_flight.wait();
    if (tag % 25 == 0) usleep(200);
  }
}

// The same behind a closed barrier, so that none of the 50 is done before the last is launched.
SCENARIO(counter_raised_while_blocked) {
  Session session;
  Signal gate, in_flight(0);
  session.queue.submit(barrier(gate));
  for (uint32_t tag = 1; tag <= 50; tag++) {
    hsa_signal_add_screlease(in_flight, 1);
    session.queue.submit(session.alpha.launch(tag, in_flight));
  }
  CHECK(in_flight.value() == 50);
  gate.set(0);
  in_flight.wait();
}

// One signal serves 300 kernels in turn. It is waited for or polled, and reset in every way.
SCENARIO(reused) {
  Session session;
  Signal done;
  for (uint32_t tag = 1; tag <= 300; tag++) {
    session.queue.submit(session.alpha.launch(tag, done));
    if (tag % 2) done.wait();
    while (done.value() != 0) sched_yield();
    if (tag % 5 == 0) hsa_signal_store_relaxed(done, 1);
    if (tag % 5 == 1) hsa_signal_silent_store_relaxed(done, 1);
    if (tag % 5 == 2) hsa_signal_add_relaxed(done, 1);
    if (tag % 5 == 3) hsa_signal_exchange_relaxed(done, 1);
    if (tag % 5 == 4) hsa_signal_cas_relaxed(done, 0, 1);
  }
}

// 20 times, only another queue waits for three kernels that share a signal, and then runs one.
SCENARIO(awaited_by_a_queue) {
  Session session;
  Queue consumer(session.gpu);
  for (uint32_t round = 1; round <= 20; round++) {
    Signal left(3);
    consumer.submit(barrier(left));
    consumer.submit(session.beta.launch(round));
    for (int launch = 0; launch < 3; launch++) session.queue.submit(session.alpha.launch(round, left));
    consumer.drain();
    CHECK(left.value() == 0);
  }
}

// As for HIP's host callbacks: the value starts at 2, and a handler takes the last step. 20 kernels.
SCENARIO(handler) {
  Session session;
  Signal done;
  auto finish = [](hsa_signal_value_t value, void* signal) {
    CHECK(value == 1);
    hsa_signal_subtract_screlease(*static_cast<Signal*>(signal), 1);
    return false;
  };
  for (uint32_t tag = 1; tag <= 20; tag++) {
    done.set(2);
    OK(hsa_amd_signal_async_handler(done, HSA_SIGNAL_CONDITION_LT, 2, finish, &done));
    session.queue.submit(session.alpha.launch(tag, done));
    done.wait();
  }
}

// COUNT kernels with no signal are all in flight at once.
SCENARIO(backlog) {
  Session session(16384);
  Signal gate;
  session.queue.submit(barrier(gate));
  for (uint32_t tag = 1; tag <= number(0); tag++) session.queue.submit(session.alpha.launch(tag));
  gate.set(0);
  session.queue.drain();
}

// Reads the times of 60 kernels from their signals, which start at 1, 2 or 3.
SCENARIO(own_times) {
  Session session;
  OK(hsa_amd_profiling_set_profiler_enabled(session.queue.handle, 1));
  Signal done;
  for (uint32_t tag = 1; tag <= 60; tag++) {
    done.set(1 + tag % 3);
    session.queue.submit(session.alpha.launch(tag, done));
    done.wait(tag % 3);
    const auto* raw = reinterpret_cast<const amd_signal_t*>(done.handle.handle);
    hsa_amd_profiling_dispatch_time_t time;
    OK(hsa_amd_profiling_get_dispatch_time(session.gpu.handle, done, &time));
    report("kernel", {{"tag", tag},
                      {"start_ticks", raw->start_ts},
                      {"end_ticks", raw->end_ts},
                      {"start", time.start},
                      {"end", time.end}});
  }
}

// Turns its queue's profiling on and off around 20 kernels.
SCENARIO(profiling_turned_off) {
  Session session;
  for (uint32_t tag = 1; tag <= 20; tag++) {
    OK(hsa_amd_profiling_set_profiler_enabled(session.queue.handle, tag % 2));
    session.queue.submit(session.alpha.launch(tag));
    session.queue.drain();
  }
}

// Exits as soon as the last of 400 kernels is done, with the runtime and its queue still alive.
SCENARIO(exit_at_once) {
  Session session;
  Signal done;
  for (uint32_t tag = 1; tag < 400; tag++) session.queue.submit(session.alpha.launch(tag));
  session.queue.submit(session.beta.launch(400, done));
  done.wait();
  std::exit(0);
}

// 300 kernels with no signal, a private one and a counter in turn.
SCENARIO(mixed) {
  Session session;
  Signal counter(100);
  for (uint32_t tag = 1; tag <= 300; tag += 3) {
    Signal done;
    session.queue.submit(session.alpha.launch(tag));
    session.queue.submit(session.alpha.launch(tag + 1, counter));
    session.queue.submit(session.beta.launch(tag + 2, done));
    done.wait();
  }
  counter.wait();
  session.queue.drain();
}
