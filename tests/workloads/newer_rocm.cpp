// What ROCm gained after the newest release that the tests can install. A tool that is loaded before
// the tracer lengthens the real runtime's table with stand-ins that act as the newer functions do.
#define AMD_INTERNAL_BUILD
#include <dlfcn.h>
#include <hsa/hsa_api_trace.h>

#include <array>

#include "hsa_workload.h"

enum Slot { COUNTED_ACQUIRE = 76, COUNTED_RELEASE = 77, BATCH_COPY = 78, QUEUE_CREATE = 86, SLOTS = 91 };
enum Engine : uint8_t { COMPUTE, SDMA };
enum CopyType : uint16_t { LINEAR, BROADCAST, SWAP, INDIRECT_SOURCE, INDIRECT_DESTINATION };

struct QueueDescriptor {
  uint16_t version = 1, flags = 0;
  Engine engine = COMPUTE;
  uint32_t bytes = 64 * 64, priority = 0;
  uint64_t callback[2]{};
  hsa_queue_t* queue = nullptr;
  uint32_t type = HSA_QUEUE_TYPE_MULTI, rest[13]{};
};

// With `entries`, the last three fields point to arrays, and so does `source` unless it is a broadcast.
struct CopyOperation {
  uint16_t version, type, entries, traffic_class;
  hsa_signal_t signal;
  uint64_t source, source_agent, destination_agent, destination, bytes, bytes_back, rest[8];
};

static_assert(sizeof(QueueDescriptor) == 96 && sizeof(CopyOperation) == 128);

CoreApiTable core;
AmdExtTable amd, *exported;
struct {
  ApiTableVersion version;
  void* slots[SLOTS];
} longer;

// Each descriptor succeeds or fails alone. An SDMA queue has a real doorbell and no features.
hsa_status_t create_queues(hsa_agent_t agent, QueueDescriptor* descriptors, uint32_t count) {
  hsa_status_t first_error = HSA_STATUS_SUCCESS;
  for (auto* one = descriptors; one < descriptors + count; one++) {
    one->queue = nullptr;
    const hsa_status_t status =
        core.hsa_queue_create_fn(agent, one->bytes / 64, one->type, nullptr, nullptr, 0, 0, &one->queue);
    if (first_error == HSA_STATUS_SUCCESS) first_error = status;
    if (one->queue && one->engine == SDMA) one->queue->features = 0;
  }
  return first_error;
}

// Every handle is a copy of one hardware queue's page.
hsa_status_t acquire_counted(hsa_agent_t agent, hsa_queue_t** handle) {
  static hsa_queue_t* hardware;
  if (!hardware)
    OK(core.hsa_queue_create_fn(agent, 64, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, 0, 0, &hardware));
  *handle = static_cast<hsa_queue_t*>(std::memcpy(std::aligned_alloc(4096, 4096), hardware, 4096));
  return HSA_STATUS_SUCCESS;
}

hsa_status_t release_counted(hsa_queue_t* handle) {
  std::free(std::memset(handle, 0xdd, 4096));
  return HSA_STATUS_SUCCESS;
}

// Operations start in order. One that the GPU lacks fails the call, with the earlier ones under way.
hsa_status_t copy_batch(const CopyOperation* operations, uint32_t count, uint32_t waits,
                        const hsa_signal_t* waits_on) {
  for (auto* op = operations; op < operations + count; op++) {
    if (op->version != 1 || op->type == INDIRECT_DESTINATION) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    auto copy = [&](uint64_t to, uint64_t to_agent, uint64_t from, uint64_t from_agent, uint64_t bytes) {
      OK(amd.hsa_amd_memory_async_copy_fn(reinterpret_cast<void*>(to), {to_agent},
                                          reinterpret_cast<void*>(from), {from_agent}, bytes, waits, waits_on,
                                          op->signal));
    };
    auto at = [](uint64_t list, int index = 0) { return reinterpret_cast<uint64_t*>(list)[index]; };
    if (op->entries == 0) {
      const uint64_t from = op->type == INDIRECT_SOURCE ? at(op->source) : op->source;
      copy(op->destination, op->destination_agent, from, op->source_agent, op->bytes);
      continue;
    }
    core.hsa_signal_add_relaxed_fn(op->signal, op->entries - 1);
    const bool is_list = op->type != BROADCAST;
    for (int entry = 0; entry < op->entries; entry++) {
      copy(at(op->destination, entry), at(op->destination_agent, entry),
           is_list ? at(op->source, entry) : op->source, op->source_agent,
           is_list ? at(op->bytes, entry) : op->bytes);
    }
  }
  return HSA_STATUS_SUCCESS;
}

void lengthen(HsaApiTable* tables) {
  core = *tables->core_;
  amd = *(exported = tables->amd_ext_);
  std::memcpy(&longer, exported, sizeof amd);
  longer.version.minor_id = sizeof longer;
  longer.slots[COUNTED_ACQUIRE] = reinterpret_cast<void*>(acquire_counted);
  longer.slots[COUNTED_RELEASE] = reinterpret_cast<void*>(release_counted);
  longer.slots[BATCH_COPY] = reinterpret_cast<void*>(copy_batch);
  longer.slots[QUEUE_CREATE] = reinterpret_cast<void*>(create_queues);
  tables->amd_ext_ = reinterpret_cast<AmdExtTable*>(&longer);
}

// Starts the runtime. The first argument is the relay tool, which HSA_TOOLS_LIB names too.
struct Newer {
  Newer() {
    *static_cast<decltype(&lengthen)*>(dlsym(dlopen(arguments.at(0).c_str(), RTLD_NOW), "on_load")) =
        lengthen;
    OK(hsa_init());
    // The exported functions keep the address of the short table.
    std::memcpy(&exported->version + 1, longer.slots, sizeof amd - sizeof amd.version);
  }
  Newer(const Newer&) = delete;
  ~Newer() { OK(hsa_shut_down()); }

  template <class... Arguments>
  hsa_status_t call(Slot slot, Arguments... values) const {
    return reinterpret_cast<hsa_status_t (*)(Arguments...)>(longer.slots[slot])(values...);
  }
};

// Lets `queue` stand for another handle while `body` runs.
template <class Body>
void with_handle(Queue& queue, hsa_queue_t* handle, Body body) {
  std::swap(queue.handle, handle);
  body();
  std::swap(queue.handle, handle);
}

// One call asks for two compute queues, an SDMA queue, an invalid one and twice the cooperative one.
// 100 kernels run on each of the three that take kernels.
SCENARIO(descriptors) {
  const Newer newer;
  Session session;
  std::array<QueueDescriptor, 6> all;
  all[1].engine = SDMA;
  all[2].bytes = 3 * 64;
  all[4].type = all[5].type = HSA_QUEUE_TYPE_COOPERATIVE;
  CHECK(newer.call(QUEUE_CREATE, session.gpu.handle, all.data(), uint32_t{6}) != HSA_STATUS_SUCCESS);
  CHECK(!all[2].queue);

  CHECK(hsa_queue_add_write_index_relaxed(all[1].queue, 0) == 0);
  OK(hsa_queue_destroy(all[1].queue));
  for (const int which : {0, 3, 4}) {
    with_handle(session.queue, all[which].queue, [&] {
      Signal gate;
      for (uint32_t tag = 1; tag <= 100; tag++) {
        if (tag == 90) session.queue.submit(barrier(gate));
        session.queue.submit(session.alpha.launch(tag));
      }
      if (which == 4) OK(hsa_queue_destroy(all[5].queue));
      gate.set(0);
      session.queue.drain();
    });
    OK(hsa_queue_destroy(all[which].queue));
  }
}

// Three threads launch 100 kernels each, through a new handle for every ten.
SCENARIO(counted) {
  const Newer newer;
  Session session;
  hsa_queue_t* held;
  OK(newer.call(COUNTED_ACQUIRE, session.gpu.handle, &held));
  on_threads(3, [&](unsigned) {
    Queue queue(session.gpu);
    for (int turn = 0; turn < 10; turn++) {
      hsa_queue_t* handle;
      OK(newer.call(COUNTED_ACQUIRE, session.gpu.handle, &handle));
      with_handle(queue, handle, [&] {
        for (int launch = 0; launch < 10; launch++) queue.submit(session.alpha.launch(gettid()));
      });
      OK(newer.call(COUNTED_RELEASE, handle));
    }
  });
  with_handle(session.queue, held, [&] { session.queue.drain(); });
}

uint64_t word(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

struct Ends {
  const Session& session;
  uint64_t cpu = session.hsa.cpu.handle.handle, gpu = session.gpu.handle.handle;
  uint64_t host = word(session.hsa.allocate(session.hsa.cpu, 4096));
  uint64_t device = word(session.hsa.allocate(session.gpu, 4096));

  CopyOperation upload(hsa_signal_t signal, uint64_t bytes, CopyType type = LINEAR) const {
    return {1, type, 0, 0, signal, host, cpu, gpu, device, bytes};
  }
};

// Every kind of operation in one batch. Each copy has a size of its own, but for those of the broadcast.
SCENARIO(batch) {
  const Newer newer;
  const Session session;
  const Ends ends{session};
  const auto [_, cpu, gpu, host, device] = ends;
  const Signal shared(2), list, broadcast, swap, indirect;
  const uint64_t sources[] = {device, device}, agents[] = {cpu, gpu}, sizes[] = {300, 400};
  const uint64_t destinations[] = {host, device + 2048};
  auto* pointer_on_host = reinterpret_cast<uint64_t*>(session.hsa.allocate(session.hsa.cpu, 4096));
  *pointer_on_host = device;
  const CopyOperation batch[] = {
      ends.upload(shared, 100),
      ends.upload(shared, 0),
      ends.upload(shared, 200),
      {1, LINEAR, 2, 0, list, word(sources), gpu, word(agents), word(destinations), word(sizes)},
      {1, BROADCAST, 2, 0, broadcast, device, gpu, word(agents), word(destinations), 500},
      {1, SWAP, 0, 0, swap, host, cpu, gpu, device, 600, 700},
      {1, INDIRECT_SOURCE, 0, 0, indirect, word(pointer_on_host), gpu, cpu, host, 800},
  };
  OK(newer.call(BATCH_COPY, batch, uint32_t{7}, uint32_t{0}, nullptr));
  for (const Signal* signal : {&shared, &list, &broadcast, &swap, &indirect}) signal->wait();
}

// The first copy of a batch is under way when the second is refused. It ends while 100 kernels wait.
SCENARIO(batch_half_refused) {
  const Newer newer;
  const Session session;
  const Ends ends{session};
  const Signal shared(2), copy_gate, kernel_gate, behind, kernels(100);
  CopyOperation batch[] = {ends.upload(shared, 100), ends.upload(shared, 200, INDIRECT_DESTINATION)};
  for (int turn = 0; turn < 40; turn++)
    CHECK(newer.call(BATCH_COPY, batch, uint32_t{2}, uint32_t{1}, &copy_gate.handle) != HSA_STATUS_SUCCESS);
  batch[0].version = 2;
  CHECK(newer.call(BATCH_COPY, batch, uint32_t{2}, uint32_t{0}, nullptr) != HSA_STATUS_SUCCESS);

  batch[0] = ends.upload(behind, 300);
  OK(newer.call(BATCH_COPY, batch, uint32_t{1}, uint32_t{0}, nullptr));
  session.queue.submit(barrier(kernel_gate));
  for (uint32_t tag = 1; tag <= 100; tag++) session.queue.submit(session.alpha.launch(tag, kernels));
  copy_gate.set(0);
  behind.wait();
  CHECK(kernels.value() == 100);
  kernel_gate.set(0);
  kernels.wait();
}

// 20 dispatches in gfx1250's vendor format, each of TAG x 2 x 3 clusters of 2 x 1 x 4 workgroups of
// 8 x 1 x 1, and a vendor packet of a format that nobody knows.
SCENARIO(clusters) {
  Session session;
  const Signal gate, left(10);
  auto vendor = [](Packet packet, uint8_t format) {
    packet.header = header(HSA_PACKET_TYPE_VENDOR_SPECIFIC);
    packet.setup = format | 3 << 8;
    return packet;
  };
  for (uint32_t tag = 1; tag <= 20; tag++) {
    Packet packet = session.alpha.launch(tag, tag % 2 ? hsa_signal_t{} : left);
    packet.workgroup_size_x = 8;
    packet.grid_size_y = 2 | 3 << 16;
    packet.grid_size_z = 2 | 1 << 8 | 4 << 16 | 0xffu << 24;
    packet.reserved2 = gate.handle.handle;
    session.queue.submit(vendor(packet, 3));
  }
  session.queue.submit(vendor({}, 77));
  CHECK(left.value() == 10);
  gate.set(0);
  left.wait();
  session.queue.drain();
}
