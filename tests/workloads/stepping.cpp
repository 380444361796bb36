// Launches of the kernel of kernels/stepping.hip that the argument names, as four workgroups of two waves.

#include <algorithm>
#include <atomic>
#include <list>

#include "hsa_workload.h"

constexpr unsigned ITEMS = 512;

struct Job {
  size_t gpu;
  Hsa hsa;
  Module module{hsa.gpus[gpu], "stepping"};
  Queue queue{hsa.gpus[gpu]};
  Kernel kernel = module.kernel(arguments.at(0));
  uint32_t* results = reinterpret_cast<uint32_t*>(hsa.allocate(hsa.cpu, 4 * (ITEMS + 1)));
  uint32_t* gate = results + ITEMS;
  uint32_t** pointers = reinterpret_cast<uint32_t**>(hsa.allocate(hsa.cpu, 4096));
  const std::string original_code = code();

  explicit Job(size_t gpu = 0) : gpu(gpu) {
    pointers[0] = gate;
    pointers[1] = results;
    *gate = 0;
  }
  ~Job() { CHECK(code() == original_code); }

  // The start of the kernel, which its descriptor points to.
  std::string code() const {
    auto* descriptor = reinterpret_cast<const int64_t*>(kernel.object);
    return {reinterpret_cast<const char*>(descriptor) + descriptor[2], 128};
  }

  void launch() const {
    std::fill_n(results, ITEMS, 0);
    Packet packet = kernel.launch(ITEMS);
    packet.workgroup_size_x = 128;
    packet.kernarg_address = pointers;
    queue.submit(packet);
  }

  void open_gate() const { __atomic_store_n(gate, 1, __ATOMIC_RELEASE); }
};

// The test says when the gate opens, and when the program ends.
static void run_on_each_gpu() {
  std::list<Job> jobs(1);
  while (jobs.size() < jobs.front().hsa.gpus.size()) jobs.emplace_back(jobs.size());
  for (auto& job : jobs) job.launch();
  std::thread waiter([&] {
    for (auto& job : jobs) job.queue.drain();
    std::puts("drained");
  });
  checkpoint("launched");
  for (auto& job : jobs) job.open_gate();
  waiter.join();
  checkpoint("finished");
  for (auto& job : jobs) {
    for (unsigned item = 0; item < ITEMS; ++item) report("result", {{"value", job.results[item]}});
  }
}

SCENARIO(once) { run_on_each_gpu(); }

// Destroys a queue while its kernel waits, unloads the code, and starts over.
SCENARIO(abandoned) {
  auto* job = new Job;
  job->launch();
  checkpoint("launched");
  OK(hsa_queue_destroy(job->queue.handle));
  OK(hsa_executable_destroy(job->module.executable));
  checkpoint("unloaded");
  run_on_each_gpu();
}

// With the gate open, until the test lets it end. Each launch must give the results of the first.
SCENARIO(repeatedly) {
  Job job;
  job.open_gate();
  auto run = [&] {
    job.launch();
    job.queue.drain();
    return std::vector(job.results, job.results + ITEMS);
  };
  const auto first = run();
  std::atomic<bool> is_over = false;
  std::thread launcher([&] {
    while (!is_over) {
      CHECK(run() == first);
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  });
  checkpoint("launched");
  is_over = true;
  launcher.join();
}

// It launches nothing. With a second argument, it shuts the runtime down before it ends.
SCENARIO(idle) {
  auto* job = new Job;
  checkpoint("launched");
  if (arguments.size() < 2) return;
  OK(hsa_queue_destroy(job->queue.handle));
  OK(hsa_shut_down());
  checkpoint("finished");
}
