// Lets AMD's dbgapi control the waves in a snapshot as if they were live, over a stand-in for the driver.
// It carries out one command for each line of stdin, and then prints a line. Its edits are then in the file.

#include <unistd.h>

#include <cerrno>
#include <iostream>
#include <utility>

#include "dbgapi_client.h"

namespace {

constexpr uint64_t WAVE_TRAPPED = 2, QUEUE_IS_NEW = 1 << 30;
bool has_trapped = false, are_queues_new = true;

// AMD's note: these, then the devices and the queues.
struct DriverState {
  uint64_t format;
  uint32_t version[2];
  uint64_t runtime_bytes;
  uint32_t devices, device_bytes, queues, queue_bytes;
  uint64_t runtime[2];
};

struct Request {
  uint32_t pid, operation;
  uint64_t mask, list;
  uint32_t count, size;
};

int debug(Request& request) {
  enum { ENABLE = 0, SUSPEND = 6, RESUME = 7, NEXT_EVENT = 11, QUEUES = 13, DEVICES = 14 };
  const uint64_t note = driver_note().data() - core;
  const auto state = at<DriverState>(note);
  const uint64_t devices = note + sizeof state,
                 queues = devices + uint64_t{state.devices} * state.device_bytes;
  auto* list = reinterpret_cast<char*>(request.list);
  auto answer = [&](uint64_t offset, uint32_t count, uint32_t size) {
    for (size_t number = 0; number < std::min(count, request.count); ++number) {
      std::memcpy(list + number * request.size, core + offset + number * size, std::min(size, request.size));
    }
    request.count = count;
    request.size = std::min(size, request.size);
  };
  switch (request.operation) {
    case ENABLE:
      std::memcpy(list, state.runtime, request.count = sizeof state.runtime);
      return 0;
    case DEVICES:
      answer(devices, state.devices, state.device_bytes);
      return 0;
    case QUEUES:
      answer(queues, state.queues, state.queue_bytes);
      if (std::exchange(are_queues_new, false)) std::memcpy(list, &QUEUE_IS_NEW, sizeof QUEUE_IS_NEW);
      return 0;
    case SUSPEND:
      return static_cast<int>(request.count);
    case RESUME:
      return static_cast<int>(request.list);
    case NEXT_EVENT:
      errno = EAGAIN;
      if (!std::exchange(has_trapped, false)) return -1;
      // The one queue has the id 0, and a GPU's id follows seven addresses.
      request.mask = WAVE_TRAPPED;
      request.list = at<uint32_t>(devices + 56);
      return 0;
    default:
      return 0;
  }
}

amd_dbgapi_status_t process_info(amd_dbgapi_client_process_id_t, amd_dbgapi_client_process_info_t query,
                                 size_t, void* value) {
  if (query != AMD_DBGAPI_CLIENT_PROCESS_INFO_OS_PID) return AMD_DBGAPI_STATUS_ERROR_NOT_AVAILABLE;
  *static_cast<pid_t*>(value) = getpid();
  return AMD_DBGAPI_STATUS_SUCCESS;
}

ssize_t move(uint64_t address, amd_dbgapi_size_t size, void* read, const void* write) {
  errno = EIO;
  return transfer({}, address, &size, read, write) == AMD_DBGAPI_STATUS_SUCCESS ? static_cast<ssize_t>(size)
                                                                                : -1;
}

void set(amd_dbgapi_process_id_t process, amd_dbgapi_wave_id_t wave) {
  std::string name;
  uint64_t lane, address, value;
  std::cin >> name >> lane >> address >> value;
  amd_dbgapi_size_t bytes = 4;
  if (name == "lds" || name == "private") {
    auto space = space_of(wave, name == "lds" ? LOCAL : PRIVATE_LANE);
    return OK(amd_dbgapi_write_memory(process, wave, lane, space, address, &bytes, &value));
  }
  for (auto& it : registers_of(wave)) {
    if (it.name != name) continue;
    return OK(amd_dbgapi_write_register(wave, it.id, 4 * lane, it.size == 8 ? 8 : bytes, &value));
  }
  check(AMD_DBGAPI_STATUS_ERROR, name.c_str());
}

}  // namespace

// In this way dbgapi opens only the driver and the process's memory, and these calls stand for both.
extern "C" int open(const char*, int, ...) { return memfd_create("stand-in", 0); }

ssize_t pread(int, void* bytes, size_t size, off_t address) { return move(address, size, bytes, nullptr); }

ssize_t pwrite(int, const void* bytes, size_t size, off_t address) {
  return move(address, size, nullptr, bytes);
}

extern "C" int ioctl(int, unsigned long request, void* argument) {
  constexpr unsigned long GET_VERSION = 0x80084b01;
  if (request != GET_VERSION) return debug(*static_cast<Request*>(argument));
  std::memcpy(argument, at<DriverState>(driver_note().data() - core).version, 8);
  return 0;
}

int main(int count, char** arguments) {
  if (count != 2) return 2;
  amd_dbgapi_process_id_t process = attach(arguments[1], MAP_SHARED, process_info);
  amd_dbgapi_wave_id_t wave{};
  amd_dbgapi_displaced_stepping_id_t displaced{};
  for (std::string command; std::cin >> command; std::cout << "done" << std::endl) {
    if (command == "list") {
      size_t wave_count;
      amd_dbgapi_wave_id_t* waves;
      OK(amd_dbgapi_process_wave_list(process, &wave_count, &waves, nullptr));
      std::free(waves);
    }
    if (command == "choose") std::cin >> wave.handle;
    if (command == "stop") OK(amd_dbgapi_wave_stop(wave));
    if (command == "set") set(process, wave);
    if (command == "trapped") has_trapped = true;
    if (command == "step" || command == "resume") {
      auto mode = command == "step" ? AMD_DBGAPI_RESUME_MODE_SINGLE_STEP : AMD_DBGAPI_RESUME_MODE_NORMAL;
      OK(amd_dbgapi_wave_resume(wave, mode, AMD_DBGAPI_EXCEPTION_NONE));
    }
    if (uint32_t word; command == "displace" && std::cin >> word) {
      OK(amd_dbgapi_displaced_stepping_start(wave, &word, &displaced));
    }
    if (command == "put_back") OK(amd_dbgapi_displaced_stepping_complete(wave, displaced));
    take_events(process);
  }
  OK(amd_dbgapi_finalize());
}
