// Reads a snapshot with AMD's dbgapi, and prints what it finds of each wave as one JSON object.
// Numbers are in hexadecimal, and whatever is longer than eight bytes is given as a hash.

#include <cinttypes>

#include "dbgapi_client.h"

namespace {

amd_dbgapi_status_t process_info(amd_dbgapi_client_process_id_t, amd_dbgapi_client_process_info_t query,
                                 size_t, void* value) {
  if (query != AMD_DBGAPI_CLIENT_PROCESS_INFO_CORE_STATE) return AMD_DBGAPI_STATUS_ERROR_NOT_AVAILABLE;
  std::string_view note = driver_note();
  void* copy = std::memcpy(std::malloc(note.size()), note.data(), note.size());
  *static_cast<amd_dbgapi_core_state_data_t*>(value) = {AMD_DBGAPI_ENDIAN_LITTLE, note.size(), copy};
  return AMD_DBGAPI_STATUS_SUCCESS;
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
void print_if_known(const char* name, amd_dbgapi_wave_id_t wave, amd_dbgapi_wave_info_t query) {
  T value{};
  if (amd_dbgapi_wave_get_info(wave, query, sizeof value, &value) == AMD_DBGAPI_STATUS_SUCCESS) {
    print(name, &value, sizeof value);
  }
}

void print_registers(amd_dbgapi_wave_id_t wave) {
  for (auto& [name, id, size] : registers_of(wave)) {
    std::vector<char> value(size);
    OK(amd_dbgapi_read_register(wave, id, 0, size, value.data()));
    print(name, value.data(), size);
  }
}

// Reads as much as there is.
void print_memory(const std::string& name, amd_dbgapi_wave_id_t wave, uint64_t dwarf_space, uint32_t lane) {
  static std::vector<char> bytes(1 << 20);
  amd_dbgapi_size_t size = bytes.size();
  auto process = info<amd_dbgapi_process_id_t>(wave, AMD_DBGAPI_WAVE_INFO_PROCESS);
  if (amd_dbgapi_read_memory(process, wave, lane, space_of(wave, dwarf_space), 0, &size, bytes.data()) ==
      AMD_DBGAPI_STATUS_SUCCESS) {
    print(name, bytes.data(), size);
  }
}

void print_wave(amd_dbgapi_wave_id_t wave) {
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

}  // namespace

int main(int count, char** arguments) {
  if (count != 2) return 2;
  amd_dbgapi_process_id_t process = attach(arguments[1], MAP_PRIVATE, process_info);

  size_t wave_count;
  amd_dbgapi_wave_id_t* waves;
  OK(amd_dbgapi_process_wave_list(process, &wave_count, &waves, nullptr));
  std::for_each(waves, waves + wave_count, print_wave);
  std::free(waves);
  OK(amd_dbgapi_finalize());
}
