// Copies through every entry point. Each has a size of its own, by which a test finds it.
#include <algorithm>

#include "hsa_workload.h"

constexpr size_t CAPACITY = 8 << 20;

struct Buffer {
  hsa_agent_t owner;
  uint8_t* bytes;

  Buffer(const Hsa& hsa, const Agent& agent) : owner(agent.handle), bytes(hsa.allocate(agent, CAPACITY)) {}
  Buffer(const Buffer&) = delete;
  ~Buffer() { OK(hsa_amd_memory_pool_free(bytes)); }
};

struct Buffers {
  Hsa hsa;
  Buffer host{hsa, hsa.cpu}, other_host{hsa, hsa.cpu}, device{hsa, hsa.gpus[0]},
      other_device{hsa, hsa.gpus[0]};
};

// Checks that `copy` moves this many bytes. The host can reach the simulated GPU's memory.
template <class Copy>
void check_moves(uint8_t* to, uint8_t* from, size_t size, Copy copy) {
  const auto data = pattern(size, size);
  std::copy(data.begin(), data.end(), from);
  std::fill_n(to, size + 1, 0);
  copy();
  CHECK(std::equal(data.begin(), data.end(), to) && to[size] == 0);
}

hsa_status_t start_copy(const Buffer& to, const Buffer& from, size_t size, hsa_signal_t completes,
                        hsa_signal_t after = {}) {
  return hsa_amd_memory_async_copy(to.bytes, to.owner, from.bytes, from.owner, size, after.handle ? 1 : 0,
                                   after.handle ? &after : nullptr, completes);
}

void copy(const Buffer& to, const Buffer& from, size_t size) {
  check_moves(to.bytes, from.bytes, size, [&] {
    Signal done;
    OK(start_copy(to, from, size, done));
    done.wait();
  });
}

// Needs two GPUs. The runtime uses a kernel for a large copy within one, and else the DMA engine.
SCENARIO(directions) {
  Buffers all;
  Buffer peer(all.hsa, all.hsa.gpus.at(1));
  copy(all.device, all.host, 1);
  copy(all.host, all.device, 4096);
  copy(all.device, all.host, 6'000'001);
  copy(all.other_device, all.device, 300);
  copy(all.other_device, all.device, 2'000'000);
  copy(peer, all.device, 500);
  copy(all.host, peer, 600);
}

SCENARIO(within_the_host) {
  Buffers all;
  copy(all.other_host, all.host, 700);
}

// Names the GPU as both agents, as HIP does, for an upload and a download of each kind of host memory.
SCENARIO(misleading_agents) {
  Buffers all;
  hsa_agent_t gpu = all.device.owner;
  auto copy_on_gpu = [&](void* to, void* from, size_t size) {
    Signal done;
    OK(hsa_amd_memory_async_copy(to, gpu, from, gpu, size, 0, nullptr, done));
    done.wait();
  };
  copy_on_gpu(all.device.bytes, all.host.bytes, 100);
  copy_on_gpu(all.host.bytes + 64, all.device.bytes + 64, 200);

  std::vector<uint8_t> pageable(1 << 20);
  void* locked;
  OK(hsa_amd_memory_lock(pageable.data(), pageable.size(), &gpu, 1, &locked));
  check_moves(all.device.bytes, pageable.data(), 300, [&] { copy_on_gpu(all.device.bytes, locked, 300); });
  check_moves(pageable.data(), all.device.bytes, 400, [&] { copy_on_gpu(locked, all.device.bytes, 400); });
  OK(hsa_amd_memory_unlock(pageable.data()));
}

// An upload through each function that the runtime has, and a fill.
SCENARIO(entry_points) {
  Buffers all;
  uint8_t *to = all.device.bytes, *from = all.host.bytes;
  copy(all.device, all.host, 1000);
  check_moves(to, from, 2000, [&] { OK(hsa_memory_copy(to, from, 2000)); });
  check_moves(to, from, size_t{64} * 8 * 6, [&] {
    Signal done;
    const hsa_pitched_ptr_t target{to, 64, 512}, source{from, 64, 512};
    const hsa_dim3_t origin{}, range{64, 8, 6};
    OK(hsa_amd_memory_async_copy_rect(&target, &origin, &source, &origin, &range, all.device.owner,
                                      hsaHostToDevice, 0, nullptr, done));
    done.wait();
  });
  OK(hsa_amd_memory_fill(to, 0x07070707, 1000));
  CHECK(std::count(to, to + 4000, 7) == 4000);
#if HSA_AMD_INTERFACE_VERSION_MINOR >= 2
  check_moves(to, from, 5000, [&] {
    Signal done;
    OK(hsa_amd_memory_async_copy_on_engine(to, all.device.owner, from, all.host.owner, 5000, 0, nullptr, done,
                                           HSA_AMD_SDMA_ENGINE_0, false));
    done.wait();
  });
#endif
}

// A copy of 111 bytes is refused, an empty one never completes its signal, and one of 222 then uses it.
SCENARIO(refused) {
  Buffers all;
  Signal done;
  CHECK(hsa_amd_memory_async_copy(all.device.bytes, hsa_agent_t{}, all.host.bytes, all.host.owner, 111, 0,
                                  nullptr, done) == HSA_STATUS_ERROR_INVALID_AGENT);
  OK(start_copy(all.device, all.host, 0, done));
  CHECK(done.value() == 1);
  OK(start_copy(all.device, all.host, 222, done));
  done.wait();
}

// 40 uploads and downloads, of 1001 to 1040 bytes, count down one signal.
SCENARIO(counter) {
  Buffers all;
  Signal left(40), gate;
  for (size_t size = 1001; size <= 1040; size += 2) {
    OK(start_copy(all.device, all.host, size, left, gate));
    OK(start_copy(all.other_host, all.other_device, size + 1, left, gate));
  }
  gate.set(0);
  left.wait();
}

// Ten times, an upload, a kernel and a download wait for each other without the host.
SCENARIO(pipeline) {
  Buffers all;
  Session session;
  for (uint32_t size = 1001; size <= 1010; size++) {
    check_moves(all.other_host.bytes, all.host.bytes, size, [&] {
      Signal uploaded, computed, downloaded;
      OK(start_copy(all.device, all.host, size, uploaded));
      session.queue.submit(barrier(uploaded));
      session.queue.submit(session.alpha.launch(size, computed));
      OK(start_copy(all.other_host, all.device, size, downloaded, computed));
      downloaded.wait();
    });
  }
}

// Reads the times of 12 copies from their signals, which start at 1 or 2. The last four use a kernel.
SCENARIO(own_times) {
  Buffers all;
  OK(hsa_amd_profiling_async_copy_enable(true));
  Signal done;
  for (int turn = 0; turn < 12; turn++) {
    const size_t size = 2'000'000 + 16 * turn;
    done.set(1 + turn % 2);
    OK(start_copy(all.device, turn < 8 ? all.host : all.other_device, size, done));
    done.wait(turn % 2);
    hsa_amd_profiling_async_copy_time_t time;
    OK(hsa_amd_profiling_get_async_copy_time(done, &time));
    report("copy", {{"bytes", size}, {"start", time.start}, {"end", time.end}});
  }
  OK(hsa_amd_profiling_async_copy_enable(false));
  copy(all.device, all.host, 77);
}

// Copies of 1 B and 4 KiB, and one of 5 GiB that waits for ever, which spares the memory. Needs two GPUs.
SCENARIO(sizes) {
  Buffers all;
  copy(all.device, all.host, 1);
  copy(all.device, all.host, 4096);
  constexpr size_t HUGE_BYTES = size_t{5} << 30;
  const Agent from = all.hsa.gpus[0], to = all.hsa.gpus.at(1);
  const Signal never, done;
  OK(hsa_amd_memory_async_copy(all.hsa.allocate(to, HUGE_BYTES), to.handle,
                               all.hsa.allocate(from, HUGE_BYTES), from.handle, HUGE_BYTES, 1, &never.handle,
                               done));
  std::exit(0);
}
