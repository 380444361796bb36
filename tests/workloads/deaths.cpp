// The ways in which a process ends.
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <atomic>
#include <fstream>

#include "hsa_workload.h"

// Only the last has a signal. The program does nothing more once it has seen that one complete.
void finish_kernels(const Session& session, uint32_t count) {
  const Signal& done = *new Signal;
  for (uint32_t tag = 1; tag < count; tag++) session.queue.submit(session.alpha.launch(tag));
  session.queue.submit(session.alpha.launch(count, done));
  done.wait();
}

// Finishes 1500 kernels, then ends as HOW says. The test decides what beta does.
SCENARIO(after_kernels) {
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  const std::string how = arguments.at(0);
  Session session;
  finish_kernels(session, 1500);
  if (how == "exit") std::exit(3);
  if (how == "exit_on_a_thread") on_threads(1, [](unsigned) { std::exit(4); });
  if (how == "_exit") _exit(5);
  if (how == "quick_exit") std::quick_exit(6);
  if (how == "abort") std::abort();
  if (how == "SIGSEGV") raise(SIGSEGV);
  if (how == "SIGTERM") kill(getpid(), SIGTERM);
  if (how == "SIGKILL") kill(getpid(), SIGKILL);
  if (how == "exec") execlp("sh", "sh", "-c", "exit 7", nullptr);
  if (how == "return") return;

  session.queue.submit(session.beta.launch());
  if (how == "exit_during_beta") std::exit(8);
  if (how == "wait_for_beta") session.queue.drain();
  CHECK(how == "return_during_beta");
}

// Launches 1500 kernels that it never waits for, and stays for two checkpoints.
SCENARIO(unwatched) {
  Session session(2048);
  for (uint32_t tag = 1; tag <= 1500; tag++) session.queue.submit(session.alpha.launch(tag));
  checkpoint("launched");
  finish_kernels(session, 10);
  checkpoint("finished");
}

// Other threads are in the middle of launches and waits when it calls exit.
SCENARIO(exit_while_busy) {
  Session session;
  finish_kernels(session, 1500);
  std::atomic<int> rounds{0};
  on_threads(4, [&](unsigned thread) {
    while (thread == 0 && rounds < 20) sched_yield();
    if (thread == 0) std::exit(3);
    for (;; rounds++) {
      for (int launch = 0; launch < 5; launch++) session.queue.submit(session.beta.launch());
      session.queue.drain();
    }
  });
}

// Calls exit in a signal handler that interrupts a doorbell. A tool below the tracer raises the signal.
SCENARIO(exit_in_a_handler) {
  static Session session;
  finish_kernels(session, 1500);
  signal(SIGUSR1, [](int) { std::exit(3); });
  setenv("NEIGHBOUR_INTERRUPTS", "1", 1);
  session.queue.submit(session.beta.launch());
  CHECK(false);
}

// What one thread of `busy` has done for certain. It lies in a file, so that it outlives a kill.
struct Progress {
  std::atomic<uint64_t> thread_id, submitted, seen_complete, copies_seen_complete, calls_returned;
};

// Each thread has a way of its own to learn that its kernels are done. A grid is (number, thread + 1, 1).
void stay_busy(const Session& session, const Queue& queue, unsigned thread, Progress& progress) {
  uint8_t *host = session.hsa.allocate(session.hsa.cpu, 4096),
          *device = session.hsa.allocate(session.gpu, 4096);
  Signal done;
  progress.thread_id = gettid();
  for (uint32_t round = 0;; round++) {
    const uint32_t count = 1 + round * 7 % 24;
    const bool counts_down = thread == 1, has_barrier = thread == 2;
    done.set(counts_down ? count : 1);
    for (uint32_t left = count; left-- > 0;) {
      Packet packet = session.alpha.launch(progress.submitted + 1);
      packet.grid_size_y = thread + 1;
      if (counts_down || (left == 0 && !has_barrier)) packet.completion_signal = done;
      queue.submit(packet);
      progress.submitted++;
    }
    if (has_barrier) queue.submit(barrier({}, done));
    if (round % 2) done.wait();
    while (round % 2 == 0 && done.value() != 0) usleep(20);
    progress.seen_complete = progress.submitted.load();

    done.set(1);
    OK(hsa_amd_memory_async_copy(device, session.gpu.handle, host, session.hsa.cpu.handle, 100 + thread, 0,
                                 nullptr, done));
    done.wait();
    progress.copies_seen_complete++;
    uint16_t version;
    OK(hsa_system_get_info(HSA_SYSTEM_INFO_VERSION_MAJOR, &version));
    progress.calls_returned++;
  }
}

// Works on three threads, each with a queue, until it is killed. The main thread waits for ever.
SCENARIO(busy) {
  const int file = open("progress", O_RDWR | O_CREAT, 0600);
  CHECK(ftruncate(file, 3 * sizeof(Progress)) == 0);
  auto* progress = static_cast<Progress*>(
      mmap(nullptr, 3 * sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  Session session;
  Signal never;
  std::atomic<bool> is_waiting{false};
  std::thread([&] {
    // Work begins only once the main thread sleeps in its wait.
    while (!is_waiting) usleep(100);
    for (char state = 0; state != 'S'; usleep(100)) {
      std::ifstream status("/proc/self/stat");
      status.ignore(100, ')') >> state;
    }
    std::puts("started");
    on_threads(
        3, [&](unsigned thread) { stay_busy(session, Queue(session.gpu, 64), thread, progress[thread]); });
  }).detach();
  is_waiting = true;
  never.wait();
}
