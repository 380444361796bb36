// The ways in which programs fill a queue.
#include "hsa_workload.h"

// COUNT kernels one by one, on a ring of SLOTS. Every seventh has a signal, which is waited for.
SCENARIO(launches) {
  Session session(number(1));
  for (uint32_t tag = 1; tag <= number(0); tag++) {
    if (tag % 7) {
      session.queue.submit(session.alpha.launch(tag));
    } else {
      Signal done;
      session.queue.submit(session.beta.launch(tag, done));
      done.wait();
    }
  }
  session.queue.drain();
}

// COUNT kernels with no signal, on a ring of SLOTS.
SCENARIO(burst) {
  Session session(number(1));
  for (uint32_t tag = 1; tag <= number(0); tag++) session.queue.submit(session.alpha.launch(tag));
  session.queue.drain();
}

// COUNT replays of SIZE prebuilt packets on a ring of SLOTS, as HIP replays a graph: one
// reservation, the first header last, one doorbell.
SCENARIO(batches) {
  Session session(number(2));
  Signal done;
  std::vector<Packet> graph;
  for (uint32_t tag = 1; tag <= number(1); tag++)
    graph.push_back((tag % 3 ? session.alpha : session.beta).launch(tag));
  graph.back().completion_signal = done;
  const std::vector<Packet> original = graph;

  for (uint64_t replay = 0; replay < number(0); replay++) {
    done.set(1);
    uint64_t first = session.queue.reserve(graph.size());
    for (size_t at = graph.size(); at-- > 0;) session.queue.write(first + at, graph[at]);
    session.queue.ring(first + graph.size() - 1);
    done.wait();
  }
  CHECK(std::memcmp(graph.data(), original.data(), graph.size() * sizeof(Packet)) == 0);
}

// THREADS threads launch COUNT kernels each on one ring of SLOTS. A tag is its thread's id.
SCENARIO(producers) {
  Session session(number(2));
  on_threads(number(0), [&](unsigned) {
    for (uint64_t launch = 0; launch < number(1); launch++)
      session.queue.submit(session.alpha.launch(gettid()));
  });
  session.queue.drain();
}

// A later slot is filled and rung while an earlier one is only reserved.
SCENARIO(overtaken) {
  Session session;
  for (uint32_t tag = 1; tag < 200; tag += 2) {
    uint64_t earlier = session.queue.reserve(), later = session.queue.reserve();
    session.queue.write(later, session.beta.launch(tag + 1));
    session.queue.ring(later);
    session.queue.write(earlier, session.alpha.launch(tag));
    if (tag < 10) usleep(5000);  // so that both can go out before the second doorbell
    session.queue.ring(earlier);
  }
  session.queue.drain();
}

// Every function that moves the write index, with both doorbell stores: 100 kernels.
SCENARIO(write_index_styles) {
  Session session;
  hsa_queue_t* queue = session.queue.handle;
  uint64_t next = 0;
  auto launch = [&] {
    CHECK(hsa_queue_load_write_index_relaxed(queue) == next + 1);
    CHECK(hsa_queue_load_write_index_scacquire(queue) == next + 1);
    session.queue.write(next, session.alpha.launch(next + 1));
    (next % 2 ? hsa_signal_store_relaxed : hsa_signal_store_screlease)(queue->doorbell_signal, next);
    next++;
  };
  for (int round = 0; round < 10; round++) {
    for (auto add : {hsa_queue_add_write_index_relaxed, hsa_queue_add_write_index_scacquire,
                     hsa_queue_add_write_index_screlease, hsa_queue_add_write_index_scacq_screl}) {
      CHECK(add(queue, 1) == next);
      launch();
    }
    for (auto cas : {hsa_queue_cas_write_index_relaxed, hsa_queue_cas_write_index_scacquire,
                     hsa_queue_cas_write_index_screlease, hsa_queue_cas_write_index_scacq_screl}) {
      CHECK(cas(queue, next + 5, next + 6) == next);
      CHECK(cas(queue, next, next + 1) == next);
      launch();
    }
    for (auto store : {hsa_queue_store_write_index_relaxed, hsa_queue_store_write_index_screlease}) {
      store(queue, hsa_queue_load_write_index_relaxed(queue) + 1);
      launch();
    }
  }
  session.queue.drain();
}

// A closed barrier keeps a ring of 64 full while four threads reserve beyond it: 63 + 400 kernels.
SCENARIO(full_ring) {
  Session session(64);
  Signal gate;
  session.queue.submit(barrier(gate));
  for (uint32_t tag = 1; tag < 64; tag++) session.queue.submit(session.alpha.launch(tag));
  on_threads(5, [&](unsigned thread) {
    if (thread == 0) {
      while (hsa_queue_load_write_index_relaxed(session.queue.handle) < 64 + 4) sched_yield();
      // A spare doorbell, while the reserved slots still hold the last lap's valid packets.
      session.queue.ring(63);
      usleep(5000);
      gate.set(0);
      return;
    }
    for (uint32_t tag = 0; tag < 100; tag++) session.queue.submit(session.beta.launch(100 * thread + tag));
  });
  session.queue.drain();
}

// 40 rounds of one beta and four alphas that may run side by side. Half of the alphas have signals.
SCENARIO(any_order) {
  Session session;
  for (uint32_t round = 0; round < 40; round++) {
    Signal done[2];
    for (uint32_t at = 0; at < 5; at++) {
      Packet packet = (at ? session.alpha : session.beta).launch(5 * round + at + 1);
      if (at > 0) packet.header &= ~BARRIER_BIT;
      if (at > 2) packet.completion_signal = done[at - 3];
      session.queue.submit(packet);
    }
    for (auto& signal : done) signal.wait();
  }
  session.queue.drain();
}

// A thread for each GPU launches 10 kernels on each of two queues, ROUNDS times, 20 ms apart.
SCENARIO(every_gpu) {
  Hsa hsa;
  on_threads(hsa.gpus.size(), [&](unsigned index) {
    Module module(hsa.gpus[index]);
    Kernel alpha = module.kernel("alpha"), beta = module.kernel("beta");
    Queue first(hsa.gpus[index]), second(hsa.gpus[index]);
    for (uint64_t round = 0; round < number(0); round++) {
      for (uint32_t tag = 1; tag <= 10; tag++) {
        first.submit(alpha.launch(tag));
        second.submit(beta.launch(tag));
      }
      usleep(20'000);
    }
    first.drain();
    second.drain();
  });
}

// One kernel, a checkpoint, another kernel, and the exit status STATUS.
SCENARIO(interactive) {
  {
    Session session;
    session.queue.submit(session.alpha.launch());
    session.queue.drain();
    checkpoint("launched");
    session.queue.submit(session.beta.launch());
    session.queue.drain();
  }
  std::exit(number(0));
}
