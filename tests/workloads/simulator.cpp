// Checks the simulated GPU itself, through ROCr.
#include <sys/ioctl.h>
#include <sys/wait.h>

#include <array>
#include <atomic>
#include <filesystem>

#include "hsa_workload.h"

// As in linux/kfd_ioctl.h, which cannot be included without libdrm's headers.
struct ClockCounters {
  uint64_t gpu, cpu, system, system_hertz;
  uint32_t gpu_id;
};
constexpr unsigned long GET_VERSION = _IOR('K', 1, uint64_t),
                        GET_CLOCK_COUNTERS = _IOWR('K', 5, ClockCounters);

// Long enough for the GPU to do what it must not.
static void settle() { usleep(50'000); }

static void launch_and_wait(const Queue& queue, const Kernel& kernel, uint32_t tag = 1) {
  Signal done;
  queue.submit(kernel.launch(tag, done));
  done.wait();
}

static int driver_descriptor() {
  for (auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    char link[64] = {};
    if (readlink(entry.path().c_str(), link, sizeof link - 1) > 0 && link == std::string("/dev/kfd")) {
      return std::stoi(entry.path().filename());
    }
  }
  fail(__FILE__, __LINE__, "a descriptor for /dev/kfd", 0);
}

SCENARIO(agents) {
  Hsa hsa;
  auto print = [](hsa_agent_t agent, void*) {
    hsa_device_type_t type;
    char name[64];
    OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
    OK(hsa_agent_get_info(agent, hsa_agent_info_t(HSA_AMD_AGENT_INFO_PRODUCT_NAME), name));
    std::puts(type == HSA_DEVICE_TYPE_GPU ? name : "cpu");
    return HSA_STATUS_SUCCESS;
  };
  OK(hsa_iterate_agents(print, nullptr));
}

// Two clock readings from each GPU, whose ids are the arguments.
SCENARIO(clocks) {
  Hsa hsa;
  for (size_t gpu = 0; gpu < arguments.size(); gpu++) {
    for (int reading = 0; reading < 2; reading++, settle()) {
      ClockCounters counters{};
      counters.gpu_id = number(gpu);
      uint64_t before = now_ns();
      OK(ioctl(driver_descriptor(), GET_CLOCK_COUNTERS, &counters));
      report("clock",
             {{"ticks", counters.gpu}, {"system", counters.system}, {"before", before}, {"after", now_ns()}});
    }
  }
}

// Twelve kernels on each GPU, queued behind a barrier, and the stamps that they leave.
SCENARIO(stamps) {
  Hsa hsa;
  for (auto& gpu : hsa.gpus) {
    Module module(gpu);
    Queue queue(gpu);
    OK(hsa_amd_profiling_set_profiler_enabled(queue.handle, 1));
    Signal gate, done[12];
    queue.submit(barrier(gate));
    for (int at = 0; at < 12; at++)
      queue.submit(module.kernel(at % 2 ? "beta" : "alpha").launch(1, done[at]));
    gate.set(0);
    queue.drain();
    for (auto& signal : done) {
      hsa_amd_profiling_dispatch_time_t time;
      OK(hsa_amd_profiling_get_dispatch_time(gpu.handle, signal, &time));
      auto* raw = reinterpret_cast<amd_signal_t*>(signal.handle.handle);
      report("kernel", {{"start", time.start},
                        {"end", time.end},
                        {"start_ticks", raw->start_ts},
                        {"end_ticks", raw->end_ts}});
    }
  }
}

// Each packet waits until its last condition is met, and no longer.
SCENARIO(dependencies) {
  Session session;
  Signal first, second, done;
  auto check = [&](std::array<uint64_t, 8> words, auto not_enough, auto enough) {
    first.set(1), second.set(1), done.set(1);
    words[7] = done.handle.handle;
    Packet packet;
    std::memcpy(&packet, &words, sizeof packet);
    session.queue.submit(packet);
    not_enough();
    settle();
    CHECK(done.value() == 1);
    enough();
    done.wait();
  };
  const uint64_t a = first.handle.handle, b = second.handle.handle,
                 vendor = header(HSA_PACKET_TYPE_VENDOR_SPECIFIC);
  check(
      {header(HSA_PACKET_TYPE_BARRIER_AND), a, 0, 0, 0, b}, [&] { first.set(0); }, [&] { second.set(0); });
  check(
      {header(HSA_PACKET_TYPE_BARRIER_OR), a, 0, b}, [] {}, [&] { second.set(0); });
  check(
      {vendor | 2 << 16, a, 5, 0xf, HSA_SIGNAL_CONDITION_GTE}, [&] { first.set(0x14); },
      [&] { first.set(0x15); });
  // Workgroups of 4x2x1, in 5x6x7 clusters of 3x2x1.
  check(
      {vendor | 3 << 16 | 3 << 24 | 4ull << 32 | 2ull << 48, 1 | 5ull << 32,
       6 | 7 << 16 | 3ull << 32 | 2ull << 40 | 1ull << 48, 0, session.beta.object, 0, a},
      [] {}, [&] { first.set(0); });
}

SCENARIO(unrung) {
  Session session;
  Signal done;
  uint64_t index = session.queue.reserve();
  session.queue.write(index, session.alpha.launch(1, done));
  number(0) ? done.wait() : settle();
  CHECK(done.value() == !number(0));
  session.queue.ring(index);
  done.wait();
}

SCENARIO(rung_too_far) {
  Session session;
  session.queue.ring(session.queue.reserve() + 1);
  pause();
}

// As when the slower of two producers rings last.
SCENARIO(rung_backwards) {
  Session session;
  Signal done(2);
  uint64_t index = session.queue.reserve(2);
  for (uint64_t at : {index, index + 1}) session.queue.write(at, session.alpha.launch(1, done));
  session.queue.ring(index + 1);
  session.queue.ring(index);
  done.wait();
}

SCENARIO(read_index) {
  Session session;
  uint64_t late = 0;
  for (uint64_t count = 1; count <= 200; count++) {
    launch_and_wait(session.queue, session.alpha);
    late += hsa_queue_load_read_index_scacquire(session.queue.handle) < count;
    while (hsa_queue_load_read_index_scacquire(session.queue.handle) < count) usleep(50);
  }
  report("read_index", {{"late", late}});
}

SCENARIO(malformed) {
  Session session;
  static std::atomic<int> error;
  hsa_queue_t* queue;
  OK(hsa_queue_create(
      session.gpu.handle, 64, HSA_QUEUE_TYPE_MULTI,
      [](hsa_status_t status, hsa_queue_t*, void*) { error = status; }, nullptr, 0, 0, &queue));
  std::swap(queue, session.queue.handle);
  session.queue.submit(Kernel{}.launch());
  while (!error) usleep(100);
  CHECK(error == HSA_STATUS_ERROR_INVALID_CODE_OBJECT);
  OK(hsa_queue_destroy(queue));
}

// alpha, then beta, which the test makes fault or hang.
SCENARIO(two_kernels) {
  Session session;
  launch_and_wait(session.queue, session.alpha);
  std::puts("alpha is done");
  launch_and_wait(session.queue, session.beta);
}

static void copy(void* to, const Agent& receiver, const void* from, const Agent& sender, size_t size) {
  Signal done;
  OK(hsa_amd_memory_async_copy(to, receiver.handle, from, sender.handle, size, 0, nullptr, done));
  done.wait();
}

// Passes this many bytes from locked host memory through two GPUs, at odd addresses, and back.
SCENARIO(relay) {
  Hsa hsa;
  const size_t size = number(0);
  auto &first = hsa.gpus[0], &second = hsa.gpus[1];
  auto data = pattern(size, 1);
  void* locked;
  OK(hsa_amd_memory_lock(data.data(), size, nullptr, 0, &locked));
  uint8_t *a = hsa.allocate(first, size + 8), *b = hsa.allocate(first, size + 8);
  uint8_t *c = hsa.allocate(second, size), *back = hsa.allocate(hsa.cpu, size);
  copy(a, first, locked, hsa.cpu, size);
  copy(b + 1, first, a, first, size);
  copy(a + 5, first, b + 1, first, size);
  copy(c, second, a + 5, first, size);
  copy(back, hsa.cpu, c, second, size);
  CHECK(std::equal(data.begin(), data.end(), back));

  OK(hsa_amd_memory_fill(c + 4, 0xfefefefe, 1000));
  OK(hsa_memory_copy(back, c, size));
  std::fill_n(&data[4], 4000, 0xfe);
  CHECK(std::equal(data.begin(), data.end(), back));
  OK(hsa_amd_memory_unlock(data.data()));
}

SCENARIO(rectangle) {
  Hsa hsa;
  constexpr size_t SIZE = 1 << 16;
  auto data = pattern(SIZE, 2);
  uint8_t *host = hsa.allocate(hsa.cpu, SIZE), *device = hsa.allocate(hsa.gpus[0], SIZE);
  std::copy(data.begin(), data.end(), host);
  for (uint32_t width : {37, 48}) {
    OK(hsa_amd_memory_fill(device, 0, SIZE / 4));
    const hsa_pitched_ptr_t from{host, 128, 128 * 20}, to{device, 64, 64 * 16};
    const hsa_dim3_t from_offset{width % 16, 2, 1}, to_offset{16, 3, 2}, range{width, 9, 4};
    Signal done;
    OK(hsa_amd_memory_async_copy_rect(&to, &to_offset, &from, &from_offset, &range, hsa.gpus[0].handle,
                                      hsaHostToDevice, 0, nullptr, done));
    done.wait();
    std::vector<uint8_t> expected(SIZE), actual(SIZE);
    for (size_t z = 0; z < 4; z++) {
      for (size_t y = 0; y < 9; y++) {
        std::memcpy(&expected[16 + (y + 3) * to.pitch + (z + 2) * to.slice],
                    &data[from_offset.x + (y + 2) * from.pitch + (z + 1) * from.slice], width);
      }
    }
    OK(hsa_memory_copy(actual.data(), device, SIZE));
    CHECK(actual == expected);
  }
}

SCENARIO(copy_from_unlocked_memory) {
  Hsa hsa;
  copy(hsa.allocate(hsa.gpus[0], 100), hsa.gpus[0], pattern(100, 1).data(), hsa.cpu, 100);
}

// Queues come and go, more of them than a GPU has doorbells.
SCENARIO(churn) {
  Session session;
  for (uint32_t tag = 1; tag <= 1500; tag++) launch_and_wait(Queue(session.gpu, 64), session.alpha, tag);
}

SCENARIO(restart) {
  for (uint32_t tag : {1, 2}) {
    Session session;
    launch_and_wait(session.queue, session.alpha, tag);
  }
}

SCENARIO(forked) {
  Session session;
  const int inherited = driver_descriptor();
  launch_and_wait(session.queue, session.beta);
  if (fork() == 0) {
    uint64_t version;
    CHECK(ioctl(inherited, GET_VERSION, &version) == -1 && errno == EBADF);
    OK(ioctl(open("/dev/kfd", O_RDWR), GET_VERSION, &version));
    CHECK(ioctl(inherited, GET_VERSION, &version) == -1 && errno == EBADF);
    _exit(0);
  }
  int status;
  CHECK(wait(&status) > 0 && status == 0);
  launch_and_wait(session.queue, session.alpha);
}

// Every descriptor becomes one for the file `mine`.
SCENARIO(descriptors_reused) {
  Session session;
  Signal done;
  const int mine = open("mine", O_CREAT | O_WRONLY, 0600);
  for (int number = 3; number < 1000; number++) CHECK(dup2(mine, number) == number);
  session.queue.submit(session.alpha.launch(1, done));
  while (done.value()) usleep(100);
  std::exit(0);
}

// Prints the simulator's speed.
SCENARIO(speed) {
  constexpr uint64_t COUNT = 100'000;
  Session session(1 << 17);
  Signal gate, done;
  session.queue.submit(barrier(gate));
  for (uint64_t at = 0; at < COUNT; at++) session.queue.submit(session.alpha.launch());
  uint64_t start = now_ns();
  gate.set(0);
  session.queue.drain();
  const uint64_t packet = (now_ns() - start) / COUNT;
  start = now_ns();
  for (uint64_t at = 0; at < number(0); at++) {
    hsa_signal_silent_store_relaxed(done, 1);
    session.queue.submit(session.alpha.launch(1, done));
    done.wait();
  }
  report("nanoseconds", {{"packet", packet}, {"round_trip", (now_ns() - start) / number(0)}});
}
