// Launches of kernels/waves.hip, each as four workgroups of two waves.

#include <atomic>
#include <fstream>
#include <list>

#include "hsa_workload.h"

static Packet launch(const Kernel& kernel, void* kernel_arguments, hsa_signal_t completes = {}) {
  Packet packet = kernel.launch(512, completes);
  packet.workgroup_size_x = 128;
  packet.kernarg_address = kernel_arguments;
  return packet;
}

// Each kernel that the arguments name gets a queue.
static void launch_all(const Hsa& hsa, const Module& module) {
  void* kernel_arguments = hsa.allocate(hsa.cpu, 4096);
  report("arguments", {{"address", reinterpret_cast<uint64_t>(kernel_arguments)}});
  std::list<Queue> queues;
  for (auto& name : arguments) {
    queues.emplace_back(hsa.gpus[0]).submit(launch(module.kernel(name), kernel_arguments));
  }
  std::puts("launched");
  for (auto& queue : queues) queue.drain();
}

SCENARIO(launch) {
  Hsa hsa;
  launch_all(hsa, Module(hsa.gpus[0], "waves"));
}

// The buffer that the code object was loaded from is overwritten.
SCENARIO(from_spoiled_memory) {
  Hsa hsa;
  Module module(hsa.gpus[0], "waves");
  std::ifstream file(std::getenv("CODE_OBJECT_waves"), std::ios::binary);
  std::vector<char> bytes(std::istreambuf_iterator<char>(file), {});
  OK(hsa_executable_destroy(module.executable));
  OK(hsa_code_object_reader_destroy(module.reader));
  OK(hsa_code_object_reader_create_from_memory(bytes.data(), bytes.size(), &module.reader));
  OK(hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, nullptr,
                               &module.executable));
  OK(hsa_executable_load_agent_code_object(module.executable, module.agent, module.reader, nullptr, nullptr));
  OK(hsa_executable_freeze(module.executable, nullptr));
  std::fill(bytes.begin(), bytes.end(), 0x55);
  launch_all(hsa, module);
}

// Launches until the test lets it end.
SCENARIO(busy) {
  Hsa hsa;
  Module module(hsa.gpus[0], "waves");
  Queue queue(hsa.gpus[0]);
  std::atomic<bool> is_over = false;
  std::thread launcher([&] {
    while (!is_over) {
      Signal done;
      queue.submit(launch(module.kernel("stray"), nullptr, done));
      done.wait();
    }
  });
  checkpoint("launched");
  is_over = true;
  launcher.join();
  queue.drain();
}
