// What the programs that drive AMD's dbgapi share. A snapshot stands for the process's memory.
#pragma once

#include <amd-dbgapi/amd-dbgapi.h>
#include <elf.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <string>
#include <vector>

constexpr uint64_t LOCAL = 3, PRIVATE_LANE = 5;

inline char* core;

inline void check(amd_dbgapi_status_t status, const char* call) {
  if (status == AMD_DBGAPI_STATUS_SUCCESS) return;
  std::fprintf(stderr, "%s gave %d\n", call, status);
  std::_Exit(1);
}
#define OK(call) check(call, #call)

template <class T>
T at(uint64_t offset) {
  T value;
  std::memcpy(&value, core + offset, sizeof value);
  return value;
}

inline std::vector<Elf64_Phdr> segments(uint32_t type) {
  std::vector<Elf64_Phdr> found;
  auto header = at<Elf64_Ehdr>(0);
  for (int number = 0; number < header.e_phnum; ++number) {
    auto segment = at<Elf64_Phdr>(header.e_phoff + number * header.e_phentsize);
    if (segment.p_type == type) found.push_back(segment);
  }
  return found;
}

inline amd_dbgapi_status_t transfer(amd_dbgapi_client_process_id_t, amd_dbgapi_global_address_t address,
                                    amd_dbgapi_size_t* size, void* read, const void* write) {
  static const std::vector<Elf64_Phdr> loaded = segments(PT_LOAD);
  for (auto segment = loaded.rbegin(); segment != loaded.rend(); ++segment) {
    uint64_t within = address - segment->p_vaddr;
    if (within >= segment->p_filesz) continue;
    *size = std::min(*size, segment->p_filesz - within);
    char* bytes = core + segment->p_offset + within;
    std::memcpy(read ? read : bytes, read ? bytes : write, *size);
    return AMD_DBGAPI_STATUS_SUCCESS;
  }
  return AMD_DBGAPI_STATUS_ERROR_MEMORY_ACCESS;
}

template <class T>
T info(amd_dbgapi_wave_id_t wave, amd_dbgapi_wave_info_t query) {
  T value{};
  OK(amd_dbgapi_wave_get_info(wave, query, sizeof value, &value));
  return value;
}

inline void take_events(amd_dbgapi_process_id_t process) {
  for (;;) {
    amd_dbgapi_event_id_t event;
    amd_dbgapi_event_kind_t kind;
    OK(amd_dbgapi_process_next_pending_event(process, &event, &kind));
    if (kind == AMD_DBGAPI_EVENT_KIND_NONE) return;
    OK(amd_dbgapi_event_processed(event));
  }
}

inline std::string_view driver_note() {
  Elf64_Phdr notes = segments(PT_NOTE).at(0);
  for (uint64_t offset = notes.p_offset; offset < notes.p_offset + notes.p_filesz;) {
    auto note = at<Elf64_Nhdr>(offset);
    uint64_t owner = offset + sizeof note, body = owner + (note.n_namesz + 3) / 4 * 4;
    if (note.n_type == 33 && std::strcmp(core + owner, "AMDGPU") == 0) return {core + body, note.n_descsz};
    offset = body + (note.n_descsz + 3) / 4 * 4;
  }
  return {};
}

struct Register {
  std::string name;
  amd_dbgapi_register_id_t id;
  amd_dbgapi_size_t size;
};

inline std::vector<Register> registers_of(amd_dbgapi_wave_id_t wave) {
  size_t count;
  amd_dbgapi_register_id_t* ids;
  OK(amd_dbgapi_wave_register_list(wave, &count, &ids));
  std::vector<Register> all;
  for (size_t number = 0; number < count; ++number) {
    char* name;
    amd_dbgapi_size_t size;
    OK(amd_dbgapi_register_get_info(ids[number], AMD_DBGAPI_REGISTER_INFO_NAME, sizeof name, &name));
    OK(amd_dbgapi_register_get_info(ids[number], AMD_DBGAPI_REGISTER_INFO_SIZE, sizeof size, &size));
    all.push_back({name, ids[number], size});
    std::free(name);
  }
  std::free(ids);
  return all;
}

inline amd_dbgapi_address_space_id_t space_of(amd_dbgapi_wave_id_t wave, uint64_t dwarf_space) {
  amd_dbgapi_address_space_id_t space;
  auto architecture = info<amd_dbgapi_architecture_id_t>(wave, AMD_DBGAPI_WAVE_INFO_ARCHITECTURE);
  OK(amd_dbgapi_dwarf_address_space_to_address_space(architecture, dwarf_space, &space));
  return space;
}

// With MAP_SHARED, dbgapi's writes reach the file.
inline amd_dbgapi_process_id_t attach(
    const char* path, int sharing, decltype(amd_dbgapi_callbacks_t::client_process_get_info) process_info) {
  FILE* file = std::fopen(path, "r+");
  core = static_cast<char*>(
      mmap(nullptr, std::filesystem::file_size(path), PROT_READ | PROT_WRITE, sharing, fileno(file), 0));
  std::fclose(file);
  static amd_dbgapi_callbacks_t callbacks{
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
  return process;
}
