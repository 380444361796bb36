// Reads a snapshot with AMD's dbgapi, and prints what it finds of each wave as one JSON object.
// Numbers are in hexadecimal, and whatever is longer than eight bytes is given as a hash.

#include <amd-dbgapi/amd-dbgapi.h>
#include <elf.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>
#include <vector>

namespace {

std::vector<char> core;

void check(amd_dbgapi_status_t status, const char* call) {
  if (status == AMD_DBGAPI_STATUS_SUCCESS) return;
  std::fprintf(stderr, "%s gave %d\n", call, status);
  std::_Exit(1);
}
#define OK(call) check(call, #call)

template <class T>
T at(uint64_t offset) {
  T value;
  std::memcpy(&value, core.data() + offset, sizeof value);
  return value;
}

std::vector<Elf64_Phdr> segments(uint32_t type) {
  std::vector<Elf64_Phdr> found;
  auto header = at<Elf64_Ehdr>(0);
  for (int number = 0; number < header.e_phnum; ++number) {
    auto segment = at<Elf64_Phdr>(header.e_phoff + number * header.e_phentsize);
    if (segment.p_type == type) found.push_back(segment);
  }
  return found;
}

amd_dbgapi_status_t process_info(amd_dbgapi_client_process_id_t, amd_dbgapi_client_process_info_t query,
                                 size_t, void* value) {
  if (query != AMD_DBGAPI_CLIENT_PROCESS_INFO_CORE_STATE) return AMD_DBGAPI_STATUS_ERROR_NOT_AVAILABLE;
  Elf64_Phdr notes = segments(PT_NOTE).at(0);
  for (uint64_t offset = notes.p_offset; offset < notes.p_offset + notes.p_filesz;) {
    auto note = at<Elf64_Nhdr>(offset);
    uint64_t owner = offset + sizeof note, body = owner + (note.n_namesz + 3) / 4 * 4;
    if (note.n_type == 33 && std::strcmp(core.data() + owner, "AMDGPU") == 0) {
      void* copy = std::memcpy(std::malloc(note.n_descsz), core.data() + body, note.n_descsz);
      *static_cast<amd_dbgapi_core_state_data_t*>(value) = {AMD_DBGAPI_ENDIAN_LITTLE, note.n_descsz, copy};
      return AMD_DBGAPI_STATUS_SUCCESS;
    }
    offset = body + (note.n_descsz + 3) / 4 * 4;
  }
  return AMD_DBGAPI_STATUS_ERROR;
}

amd_dbgapi_status_t transfer(amd_dbgapi_client_process_id_t, amd_dbgapi_global_address_t address,
                             amd_dbgapi_size_t* size, void* read, const void* write) {
  static const std::vector<Elf64_Phdr> loaded = segments(PT_LOAD);
  for (auto segment = loaded.rbegin(); segment != loaded.rend(); ++segment) {
    uint64_t within = address - segment->p_vaddr;
    if (within >= segment->p_filesz) continue;
    *size = std::min(*size, segment->p_filesz - within);
    char* bytes = core.data() + segment->p_offset + within;
    std::memcpy(read ? read : bytes, read ? bytes : write, *size);
    return AMD_DBGAPI_STATUS_SUCCESS;
  }
  return AMD_DBGAPI_STATUS_ERROR_MEMORY_ACCESS;
}

void print(const std::string& name, const void* data, size_t size) {
  const auto* bytes = static_cast<const uint8_t*>(data);
  uint64_t value = 0;
  if (size <= sizeof value) {
    std::copy_n(bytes, size, reinterpret_cast<uint8_t*>(&value));
  } else {
    for (size_t at = 0; at < size; ++at) value = value * 1000003 + bytes[at] + 1;
  }
  std::printf(",\"%s\":\"%" PRIx64 "\"", name.c_str(), value);
}

template <class T>
T info(amd_dbgapi_wave_id_t wave, amd_dbgapi_wave_info_t query) {
  T value{};
  OK(amd_dbgapi_wave_get_info(wave, query, sizeof value, &value));
  return value;
}

template <class T>
void print_if_known(const char* name, amd_dbgapi_wave_id_t wave, amd_dbgapi_wave_info_t query) {
  T value{};
  if (amd_dbgapi_wave_get_info(wave, query, sizeof value, &value) == AMD_DBGAPI_STATUS_SUCCESS) {
    print(name, &value, sizeof value);
  }
}

void print_registers(amd_dbgapi_wave_id_t wave) {
  size_t count;
  amd_dbgapi_register_id_t* registers;
  OK(amd_dbgapi_wave_register_list(wave, &count, &registers));
  for (size_t number = 0; number < count; ++number) {
    char* name;
    amd_dbgapi_size_t size;
    OK(amd_dbgapi_register_get_info(registers[number], AMD_DBGAPI_REGISTER_INFO_NAME, sizeof name, &name));
    OK(amd_dbgapi_register_get_info(registers[number], AMD_DBGAPI_REGISTER_INFO_SIZE, sizeof size, &size));
    std::vector<char> value(size);
    OK(amd_dbgapi_read_register(wave, registers[number], 0, size, value.data()));
    print(name, value.data(), size);
    std::free(name);
  }
  std::free(registers);
}

// Reads as much as there is.
void print_memory(const std::string& name, amd_dbgapi_wave_id_t wave, uint64_t dwarf_space, uint32_t lane) {
  amd_dbgapi_address_space_id_t space;
  auto architecture = info<amd_dbgapi_architecture_id_t>(wave, AMD_DBGAPI_WAVE_INFO_ARCHITECTURE);
  OK(amd_dbgapi_dwarf_address_space_to_address_space(architecture, dwarf_space, &space));
  static std::vector<char> bytes(1 << 20);
  amd_dbgapi_size_t size = bytes.size();
  auto process = info<amd_dbgapi_process_id_t>(wave, AMD_DBGAPI_WAVE_INFO_PROCESS);
  if (amd_dbgapi_read_memory(process, wave, lane, space, 0, &size, bytes.data()) ==
      AMD_DBGAPI_STATUS_SUCCESS) {
    print(name, bytes.data(), size);
  }
}

void print_wave(amd_dbgapi_wave_id_t wave) {
  constexpr uint64_t LOCAL = 3, PRIVATE_LANE = 5;
  auto lanes = info<size_t>(wave, AMD_DBGAPI_WAVE_INFO_LANE_COUNT);
  std::printf("{\"lanes\":\"%zx\"", lanes);
  print_if_known<amd_dbgapi_wave_stop_reasons_t>("reasons", wave, AMD_DBGAPI_WAVE_INFO_STOP_REASON);
  print_if_known<uint32_t[3]>("workgroup", wave, AMD_DBGAPI_WAVE_INFO_WORKGROUP_COORD);
  print_if_known<uint32_t>("wave_in_group", wave, AMD_DBGAPI_WAVE_INFO_WAVE_NUMBER_IN_WORKGROUP);
  amd_dbgapi_dispatch_id_t dispatch{};
  amd_dbgapi_wave_get_info(wave, AMD_DBGAPI_WAVE_INFO_DISPATCH, sizeof dispatch, &dispatch);
  if (dispatch.handle) {
    uint64_t packet;
    OK(amd_dbgapi_dispatch_get_info(dispatch, AMD_DBGAPI_DISPATCH_INFO_OS_QUEUE_PACKET_ID, sizeof packet,
                                    &packet));
    print("packet", &packet, sizeof packet);
  }
  print_registers(wave);
  print_memory("lds", wave, LOCAL, 0);
  for (uint32_t lane = 0; lane < lanes; ++lane) {
    print_memory("private" + std::to_string(lane), wave, PRIVATE_LANE, lane);
  }
  std::puts("}");
}

void take_events(amd_dbgapi_process_id_t process) {
  for (;;) {
    amd_dbgapi_event_id_t event;
    amd_dbgapi_event_kind_t kind;
    OK(amd_dbgapi_process_next_pending_event(process, &event, &kind));
    if (kind == AMD_DBGAPI_EVENT_KIND_NONE) return;
    OK(amd_dbgapi_event_processed(event));
  }
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 2) return 2;
  std::ifstream file(arguments[1], std::ios::binary | std::ios::ate);
  core.resize(file.tellg());
  file.seekg(0).read(core.data(), core.size());

  amd_dbgapi_callbacks_t callbacks{
      std::malloc,
      std::free,
      process_info,
      [](auto, auto, auto) { return AMD_DBGAPI_STATUS_SUCCESS; },
      [](auto, auto) { return AMD_DBGAPI_STATUS_SUCCESS; },
      transfer,
      [](auto, const char* message) { std::fprintf(stderr, "%s\n", message); },
  };
  OK(amd_dbgapi_initialize(&callbacks));
  amd_dbgapi_set_log_level(AMD_DBGAPI_LOG_LEVEL_WARNING);
  amd_dbgapi_process_id_t process;
  OK(amd_dbgapi_process_attach(reinterpret_cast<amd_dbgapi_client_process_id_t>(&core), &process));
  take_events(process);

  size_t wave_count;
  amd_dbgapi_wave_id_t* waves;
  OK(amd_dbgapi_process_wave_list(process, &wave_count, &waves, nullptr));
  std::for_each(waves, waves + wave_count, print_wave);
  std::free(waves);
  OK(amd_dbgapi_finalize());
}
