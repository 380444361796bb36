// What a trace must say about a kernel: its name, sizes and use of resources.
#include <fstream>

#include "hsa_workload.h"

// Each kernel of shapes.hip once.
SCENARIO(shapes) {
  Session session;
  Module module(session.gpu, "shapes");

  Packet advance = module.kernel("_ZN7physics7advanceIfLi3EEEvPT_i").launch(4096);
  advance.grid_size_y = 70'000;
  advance.grid_size_z = 6;
  advance.workgroup_size_x = 64;
  advance.workgroup_size_y = 4;
  advance.workgroup_size_z = 2;
  session.queue.submit(advance);

  Packet tiled = module.kernel("lds_3000").launch();
  tiled.group_segment_size += 1000;
  session.queue.submit(tiled);

  Kernel scratch = module.kernel("scratch");
  report("scratch", {{"bytes", scratch.scratch_bytes}});
  session.queue.submit(scratch.launch());
  session.queue.submit(module.kernel("registers").launch());
  session.queue.drain();
}

// Loads, launches and unloads basic.hip and twin.hip in turn, 20 times in all.
SCENARIO(reloaded) {
  Hsa hsa;
  Queue queue(hsa.gpus[0]);
  for (uint32_t turn = 1; turn <= 20; turn++) {
    Module module(hsa.gpus[0], turn % 2 ? "basic" : "twin");
    Kernel kernel = module.kernel(turn % 2 ? "alpha" : "gamma");
    report("loaded", {{"address", kernel.object}});
    queue.submit(kernel.launch(turn));
    queue.drain();
  }
}

// One thread launches 500 kernels while another loads, launches and unloads 20.
SCENARIO(loaded_meanwhile) {
  Session session;
  on_threads(2, [&](unsigned thread) {
    Queue queue(session.gpu);
    for (uint32_t tag = 1; thread == 0 && tag <= 500; tag++) {
      queue.submit(session.alpha.launch(tag));
      if (tag % 10 == 0) queue.drain();
    }
    for (uint32_t tag = 1; thread == 1 && tag <= 20; tag++) {
      Module module(session.gpu, "twin");
      queue.submit(module.kernel("zeta").launch(tag));
      queue.drain();
    }
  });
}

// Launches a descriptor that belongs to no code object.
SCENARIO(no_symbol) {
  Session session;
  uint8_t* descriptor = session.hsa.allocate(session.gpu, 4096);
  const Kernel kernel{reinterpret_cast<uint64_t>(descriptor), 0, 0};
  report("kernel", {{"address", kernel.object}});
  session.queue.submit(kernel.launch());
  session.queue.drain();
  OK(hsa_amd_memory_pool_free(descriptor));
}

// Launches a kernel whose name holds a quote, a comma, a line break and a byte that is not UTF-8.
SCENARIO(awkward_name) {
  std::ifstream original(std::getenv("CODE_OBJECT_shapes"), std::ios::binary);
  std::string bytes(std::istreambuf_iterator<char>(original), {});
  const std::string plain = "registers", awkward = "a\"b,c\nd\xffz";
  for (size_t at; (at = bytes.find(plain)) != std::string::npos;) bytes.replace(at, plain.size(), awkward);
  std::ofstream("awkward.hsaco", std::ios::binary) << bytes;
  setenv("CODE_OBJECT_awkward", "awkward.hsaco", 1);

  Session session;
  const Module module(session.gpu, "awkward");
  session.queue.submit(module.kernel(awkward).launch());
  session.queue.drain();
}
