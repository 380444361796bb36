// Loads the tool as a runtime would, for what no real runtime does.
#include <dlfcn.h>

#include "workload.h"

// A table's header is its major version, its size and two more words of 32 bits.
std::vector<uint64_t> table(uint64_t major, uint64_t bytes) {
  std::vector<uint64_t> words(bytes / 8, reinterpret_cast<uint64_t>(&std::abort));
  words[0] = major | bytes << 32;
  words[1] = 0;
  return words;
}

using Tables = std::vector<std::vector<uint64_t>>;

// Offers tables with the major versions ROOT, CORE and AMD_EXT, the last of BYTES bytes.
Tables linked_tables() {
  Tables tables{table(number(0), 48), table(number(1), 1016), table(number(2), number(3)), table(2, 64),
                table(2, 120)};
  for (size_t child = 1; child < tables.size(); child++) {
    tables[0][1 + child] = reinterpret_cast<uint64_t>(tables[child].data());
  }
  return tables;
}

void* load_tool(Tables& tables) {
  void* tool = dlopen(std::getenv("HSA_TOOLS_LIB"), RTLD_LAZY);
  CHECK(tool);
  auto on_load =
      reinterpret_cast<bool (*)(void*, uint64_t, uint64_t, const char* const*)>(dlsym(tool, "OnLoad"));
  CHECK(on_load);
  on_load(tables[0].data(), number(0), 0, nullptr);
  return tool;
}

// The tool must change no slot and call none.
SCENARIO(unknown_layout) {
  auto tables = linked_tables();
  const auto before = tables;
  dlclose(load_tool(tables));
  CHECK(tables == before);
}

// The simulator's own thread would keep the process alive, so this runtime has no functions.
SCENARIO(main_ends_first) {
  auto tables = linked_tables();
  for (size_t child = 1; child < tables.size(); child++)
    std::fill(tables[child].begin() + 2, tables[child].end(), 0);
  reinterpret_cast<void (*)()>(dlsym(load_tool(tables), "OnUnload"))();
  std::thread([] {
    usleep(600'000);
    std::puts("the last thread ends");
  }).detach();
  pthread_exit(nullptr);
}

SCENARIO(no_gpu) { CHECK(dlopen(std::getenv("HSA_TOOLS_LIB"), RTLD_LAZY)); }
