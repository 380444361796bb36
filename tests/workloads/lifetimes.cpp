// Runtimes, processes, threads, queues, signals and descriptors that come and go.
#include <dlfcn.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <atomic>
#include <filesystem>
#include <mutex>

#include "hsa_workload.h"

void run_kernels(const Session& session, uint32_t count) {
  for (uint32_t tag = 1; tag <= count; tag++) session.queue.submit(session.alpha.launch(tag));
  session.queue.drain();
}

void wait_for_success(pid_t child) {
  int status;
  CHECK(waitpid(child, &status, 0) == child);
  OK(status);
}

// Starts and stops the runtime three times, with a nested start inside. 100 kernels and a copy each time.
SCENARIO(restarted) {
  for (int turn = 0; turn < 3; turn++) {
    Session session;
    { const Hsa nested; }
    Module twin(session.gpu, "twin");
    Signal left(3);
    session.queue.submit(session.beta.launch(1, left));
    session.queue.submit(twin.kernel("gamma").launch(1, left));
    OK(hsa_amd_memory_async_copy(session.hsa.allocate(session.gpu, 4096), session.gpu.handle,
                                 session.hsa.allocate(session.hsa.cpu, 4096), session.hsa.cpu.handle, 999, 0,
                                 nullptr, left));
    left.wait();
    run_kernels(session, 98);
  }
}

// Launches 10 kernels from main and from each place where code runs as a thread or the process ends.
SCENARIO(teardown) {
  static Session* session;
  static auto launch = [] { run_kernels(*session, 10); };
  struct Launches {
    ~Launches() { launch(); }
  };
  static const Launches before_the_runtime;
  std::atexit(launch);
  session = new Session;
  static const Launches after_the_runtime;
  std::atexit(launch);
  thread_local const Launches main_thread;
  launch();

  pthread_key_t key;
  OK(pthread_key_create(&key, [](void*) { launch(); }));
  on_threads(1, [&](unsigned) {
    thread_local const Launches other_thread;
    pthread_setspecific(key, &key);
  });

  void* library = dlopen(arguments.at(0).c_str(), RTLD_NOW);
  *static_cast<void (**)()>(dlsym(library, "on_destruction")) = [] {
    launch();
    if (number(1)) delete session;
  };
}

// Forks 20 children while a thread launches 2000 kernels. They leave in every way, and use no GPU.
SCENARIO(forks) {
  Session session;
  std::thread launcher(run_kernels, std::ref(session), 2000);
  for (int turn = 0; turn < 20; turn++) {
    const pid_t child = fork();
    if (child != 0) {
      wait_for_success(child);
      continue;
    }
    uint16_t version;
    OK(hsa_system_get_info(HSA_SYSTEM_INFO_VERSION_MAJOR, &version));
    if (turn % 3 == 0) _exit(0);
    if (turn % 3 == 1) execlp("true", "true", nullptr);
    std::exit(0);
  }
  launcher.join();
}

SCENARIO(kernels) { run_kernels(Session(), number(0)); }

void become_a_program_of(const char* kernels) {
  execl("/proc/self/exe", "lifetimes", "kernels", kernels, nullptr);
  CHECK(false);
}

// Runs 10 kernels, a new program that runs 20, and 5 more.
SCENARIO(fork_and_exec) {
  Session session;
  run_kernels(session, 10);
  const pid_t child = fork();
  if (child == 0) become_a_program_of("20");
  wait_for_success(child);
  run_kernels(session, 5);
}

// Runs 15 kernels, and becomes a program that runs 20 under the same process id.
SCENARIO(exec) {
  Session session;
  run_kernels(session, 15);
  become_a_program_of("20");
}

// Runs 15 kernels and stops the runtime. A forked child then starts its own, and runs 20.
SCENARIO(fork_after_shutdown) {
  run_kernels(Session(), 15);
  if (const pid_t child = fork()) return wait_for_success(child);
  run_kernels(Session(), 20);
}

// Runs 1000 kernels and leaves behind a child, which lives until the test removes the file `stay`.
SCENARIO(lingering_child) {
  Session session;
  close(creat("stay", 0600));
  if (const pid_t child = fork()) {
    report("child", {{"pid", child}});
    return run_kernels(session, 1000);
  }
  for (int turn = 0; turn < 10'000 && access("stay", F_OK) == 0; turn++) usleep(20'000);
  _exit(0);
}

// COUNT threads, four at a time, launch one kernel each. The grid's width is the thread's id.
SCENARIO(short_threads) {
  Session session;
  for (uint64_t turn = 0; turn < number(0) / 4; turn++)
    on_threads(4, [&](unsigned) { session.queue.submit(session.alpha.launch(gettid())); });
  session.queue.drain();
}

// Two threads make COUNT queues between them. Each is destroyed as soon as its two kernels are done.
SCENARIO(short_queues) {
  Session session;
  on_threads(2, [&](unsigned) {
    Signal done;
    for (uint32_t turn = 1; turn <= number(0) / 2; turn++) {
      const Queue queue(session.gpu, 64);
      done.set(1);
      queue.submit(session.alpha.launch(turn));
      queue.submit(session.beta.launch(turn, done));
      done.wait();
    }
  });
}

SCENARIO(short_code_objects) {
  Session session;
  for (uint32_t turn = 1; turn <= number(0); turn++) {
    const Module module(session.gpu, turn % 2 ? "basic" : "twin");
    session.queue.submit(module.kernel(turn % 2 ? "alpha" : "gamma").launch(turn));
    session.queue.drain();
  }
}

// A queue is destroyed with three kernels behind a closed barrier. 100 then run on another.
SCENARIO(abandoned_queue) {
  Session session;
  Signal gate, one, counter(2);
  {
    const Queue queue(session.gpu);
    queue.submit(barrier(gate));
    for (hsa_signal_t signal : {hsa_signal_t{}, one.handle, counter.handle})
      queue.submit(session.beta.launch(1, signal));
  }
  run_kernels(session, 100);
  CHECK(one.value() == 1 && counter.value() == 2);
}

// 900 signals, private ones and counters, are destroyed the moment that they complete. The program
// learns of it by a wait, by reading their memory, or in a handler.
SCENARIO(short_signals) {
  Session session;
  struct Handled {
    Signal* signal;
    std::atomic<bool> is_destroyed{false};
  };
  auto destroy = [](hsa_signal_value_t, void* data) {
    delete static_cast<Handled*>(data)->signal;
    static_cast<Handled*>(data)->is_destroyed = true;
    return false;
  };
  for (uint32_t tag = 1; tag <= 900; tag++) {
    const int end = tag % 2;
    Handled handled{new Signal(end + 1)};
    const hsa_signal_t handle = *handled.signal;
    if (tag % 3 == 0)
      OK(hsa_amd_signal_async_handler(handle, HSA_SIGNAL_CONDITION_EQ, end, destroy, &handled));
    session.queue.submit(session.alpha.launch(tag, handle));
    if (tag % 3 == 0) {
      while (!handled.is_destroyed) usleep(10);
      continue;
    }
    if (tag % 3 == 1) handled.signal->wait(end);
    while (reinterpret_cast<amd_signal_t*>(handle.handle)->value != end) usleep(10);
    delete handled.signal;
  }
}

// As HIP's graph replay does, submits 50 batches of 300 under a lock that their handlers also take.
SCENARIO(handler_takes_the_lock) {
  Session session(4096);
  static std::mutex lock;
  static std::atomic<int> handled{0};
  std::vector<Signal> signals(50);
  auto handle = [](hsa_signal_value_t, void*) {
    const std::lock_guard<std::mutex> guard(lock);
    handled++;
    return false;
  };
  {
    const std::lock_guard<std::mutex> guard(lock);
    for (const Signal& done : signals) {
      done.set(2);
      OK(hsa_amd_signal_async_handler(done, HSA_SIGNAL_CONDITION_LT, 2, handle, nullptr));
      const uint64_t first = session.queue.reserve(300);
      for (uint32_t at = 300; at-- > 0;)
        session.queue.write(first + at, session.alpha.launch(at + 1, at == 299 ? done : hsa_signal_t{}));
      session.queue.ring(first + 299);
      done.wait(1);
    }
  }
  while (handled < 50) usleep(100);
}

namespace fs = std::filesystem;

// Closes every descriptor but the runtime's. If it `reopens`, it then opens files of its own in `home`
// under those numbers, which must stay empty.
static void close_descriptors(bool reopens, const fs::path& home) {
  for (int descriptor = reopens ? 3 : 0; descriptor < 100; descriptor++) {
    std::error_code ignored;
    const fs::path target = fs::read_symlink("/proc/self/fd/" + std::to_string(descriptor), ignored);
    if (target.string().rfind("/dev/", 0) != 0 && target != "anon_inode:[eventfd]") close(descriptor);
  }
  for (int file = 0; reopens && file < 20; file++)
    creat((home / ("own" + std::to_string(file))).c_str(), 0600);
}

// The test holds up the write of the second 100 kernels until the descriptors are reused.
SCENARIO(reopens_on_request) {
  Session session;
  for (int phase = 0; phase < 2; phase++) {
    run_kernels(session, 100);
    checkpoint("done");
  }
  close_descriptors(true, arguments.at(0));
  checkpoint("done");
}

// As a daemon does, between two sets of 500 kernels: changes directory and closes descriptors.
// Without REOPEN, it goes on printing to the closed ones.
SCENARIO(daemon) {
  Session session;
  run_kernels(session, 500);
  const fs::path home = fs::current_path();
  CHECK(chdir("/") == 0);
  close_descriptors(number(0), home);

  auto written = [&] {
    for (const auto& entry : fs::recursive_directory_iterator(home))
      if (entry.path().extension() == ".htr") return entry.file_size();
    std::abort();
  };
  const auto before = written();
  run_kernels(session, 500);
  while (written() == before) usleep(10'000);
  for (int descriptor = 0; !number(0) && descriptor < 3; descriptor++)
    dprintf(descriptor, "%5000s", "chatter");
}
