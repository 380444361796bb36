// The HSA objects that workloads need, as thin as they can be: each call here is one in the trace.
#pragma once

#include <fcntl.h>
#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <sched.h>

#include <cstring>
#include <mutex>

#include "workload.h"

using Packet = hsa_kernel_dispatch_packet_t;

struct Agent {
  hsa_agent_t handle;
  hsa_amd_memory_pool_t pool{};
};

// Starts the runtime, and shuts it down at the end of its scope.
struct Hsa {
  Agent cpu{};
  std::vector<Agent> gpus;

  Hsa() {
    OK(hsa_init());
    OK(hsa_iterate_agents(add_agent, this));
    CHECK(!gpus.empty());
  }
  Hsa(const Hsa&) = delete;
  ~Hsa() { OK(hsa_shut_down()); }

  // Memory of `owner` that every GPU can reach.
  uint8_t* allocate(const Agent& owner, size_t size) const {
    void* memory;
    OK(hsa_amd_memory_pool_allocate(owner.pool, size, 0, &memory));
    std::vector<hsa_agent_t> handles;
    for (auto& gpu : gpus) handles.push_back(gpu.handle);
    OK(hsa_amd_agents_allow_access(handles.size(), handles.data(), nullptr, memory));
    return static_cast<uint8_t*>(memory);
  }

 private:
  static hsa_status_t add_agent(hsa_agent_t handle, void* data) {
    auto& self = *static_cast<Hsa*>(data);
    Agent agent{handle};
    OK(hsa_amd_agent_iterate_memory_pools(handle, take_first_global_pool, &agent.pool));
    hsa_device_type_t type;
    OK(hsa_agent_get_info(handle, HSA_AGENT_INFO_DEVICE, &type));
    if (type == HSA_DEVICE_TYPE_GPU) self.gpus.push_back(agent);
    if (type == HSA_DEVICE_TYPE_CPU && !self.cpu.handle.handle) self.cpu = agent;
    return HSA_STATUS_SUCCESS;
  }

  static hsa_status_t take_first_global_pool(hsa_amd_memory_pool_t pool, void* data) {
    auto& chosen = *static_cast<hsa_amd_memory_pool_t*>(data);
    hsa_amd_segment_t segment;
    OK(hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_SEGMENT, &segment));
    if (segment == HSA_AMD_SEGMENT_GLOBAL && !chosen.handle) chosen = pool;
    return HSA_STATUS_SUCCESS;
  }
};

struct Signal {
  hsa_signal_t handle;

  explicit Signal(hsa_signal_value_t value = 1) { OK(hsa_signal_create(value, 0, nullptr, &handle)); }
  Signal(const Signal&) = delete;
  ~Signal() { OK(hsa_signal_destroy(handle)); }
  operator hsa_signal_t() const { return handle; }

  hsa_signal_value_t value() const { return hsa_signal_load_scacquire(handle); }
  void set(hsa_signal_value_t value) const { hsa_signal_store_screlease(handle, value); }

  // Waits until the value has fallen to `target`, and checks that it fell no further.
  void wait(hsa_signal_value_t target = 0) const {
    hsa_signal_value_t seen;
    do {
      seen = hsa_signal_wait_scacquire(handle, HSA_SIGNAL_CONDITION_LT, target + 1, UINT64_MAX,
                                       HSA_WAIT_STATE_BLOCKED);
    } while (seen > target);
    CHECK(seen == target);
  }
};

constexpr uint16_t BARRIER_BIT = 1 << HSA_PACKET_HEADER_BARRIER;

constexpr uint16_t header(hsa_packet_type_t type) {
  return type | BARRIER_BIT | HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE |
         HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
}

inline Packet barrier(hsa_signal_t waits_on, hsa_signal_t completes = {}) {
  hsa_barrier_and_packet_t barrier{};
  barrier.header = header(HSA_PACKET_TYPE_BARRIER_AND);
  barrier.dep_signal[0] = waits_on;
  barrier.completion_signal = completes;
  Packet packet;
  std::memcpy(&packet, &barrier, sizeof packet);
  return packet;
}

struct Kernel {
  uint64_t object;
  uint32_t lds_bytes, scratch_bytes;

  // The grid's width is `tag`, by which a test can tell launches apart.
  Packet launch(uint32_t tag = 1, hsa_signal_t completes = {}) const {
    Packet packet{};
    packet.header = header(HSA_PACKET_TYPE_KERNEL_DISPATCH);
    packet.setup = 3;
    packet.workgroup_size_x = packet.workgroup_size_y = packet.workgroup_size_z = 1;
    packet.grid_size_x = tag;
    packet.grid_size_y = packet.grid_size_z = 1;
    packet.group_segment_size = lds_bytes;
    packet.private_segment_size = scratch_bytes;
    packet.kernel_object = object;
    packet.completion_signal = completes;
    return packet;
  }
};

// The code object built from kernels/NAME.hip, loaded on one GPU.
struct Module {
  hsa_agent_t agent;
  int file;
  hsa_code_object_reader_t reader;
  hsa_executable_t executable;

  explicit Module(const Agent& gpu, const std::string& name = "basic") : agent(gpu.handle) {
    const char* path = std::getenv(("CODE_OBJECT_" + name).c_str());
    CHECK(path && (file = open(path, O_RDONLY | O_CLOEXEC)) >= 0);
    OK(hsa_code_object_reader_create_from_file(file, &reader));
    OK(hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, nullptr,
                                 &executable));
    OK(hsa_executable_load_agent_code_object(executable, agent, reader, nullptr, nullptr));
    OK(hsa_executable_freeze(executable, nullptr));
  }
  Module(const Module&) = delete;
  ~Module() {
    OK(hsa_executable_destroy(executable));
    OK(hsa_code_object_reader_destroy(reader));
    close(file);
  }

  Kernel kernel(const std::string& mangled_name) const {
    hsa_executable_symbol_t symbol;
    OK(hsa_executable_get_symbol_by_name(executable, (mangled_name + ".kd").c_str(), &agent, &symbol));
    Kernel kernel;
    OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &kernel.object));
    OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE,
                                      &kernel.lds_bytes));
    OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE,
                                      &kernel.scratch_bytes));
    return kernel;
  }
};

struct Queue {
  hsa_queue_t* handle;

  explicit Queue(const Agent& gpu, uint32_t slots = 1024) {
    // ROCr 6.3 and 7.2 add to their list of queues without a lock, which corrupts the heap.
    static std::mutex creating;
    const std::lock_guard<std::mutex> only_one(creating);
    OK(hsa_queue_create(gpu.handle, slots, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, UINT32_MAX, UINT32_MAX,
                        &handle));
  }
  Queue(const Queue&) = delete;
  ~Queue() { OK(hsa_queue_destroy(handle)); }

  uint64_t reserve(uint64_t count = 1) const { return hsa_queue_add_write_index_screlease(handle, count); }

  // Waits until the slot is free, then fills it, header last.
  void write(uint64_t index, const Packet& packet) const {
    while (index - hsa_queue_load_read_index_scacquire(handle) >= handle->size) sched_yield();
    auto* slot = static_cast<char*>(handle->base_address) + index % handle->size * sizeof packet;
    std::memcpy(slot + 4, reinterpret_cast<const char*>(&packet) + 4, sizeof packet - 4);
    __atomic_store_n(reinterpret_cast<uint32_t*>(slot), packet.header | packet.setup << 16, __ATOMIC_RELEASE);
  }

  void ring(uint64_t index) const { hsa_signal_store_screlease(handle->doorbell_signal, index); }

  void submit(const Packet& packet) const {
    uint64_t index = reserve();
    write(index, packet);
    ring(index);
  }

  // Waits for everything submitted so far.
  void drain() const {
    Signal done;
    submit(barrier({}, done));
    done.wait();
  }
};

// Where most scenarios start: the kernels of basic.hip and a queue, on the first GPU.
struct Session {
  Hsa hsa;
  Agent gpu = hsa.gpus[0];
  Module module{gpu};
  Kernel alpha = module.kernel("alpha"), beta = module.kernel("beta");
  Queue queue;

  explicit Session(uint32_t slots = 1024) : queue(gpu, slots) {}
};
