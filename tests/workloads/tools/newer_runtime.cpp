// Hands the library that TRACER names the real tables, as a later runtime with more functions would.
#include <dlfcn.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

// A table opens with its major version and its size, in the halves of one word.
std::vector<uint64_t> copy_of(uint64_t address) {
  const auto* words = reinterpret_cast<const uint64_t*>(address);
  return {words, words + (words[0] >> 32) / 8};
}

int newer_function() { return 42; }

}  // namespace

extern "C" bool OnLoad(void* real_root, uint64_t version, uint64_t, const char* const*) {
  constexpr size_t AMD_TABLE = 3, KNOWN_AT_MOST = 128, WORDS = 200;
  const auto newer = reinterpret_cast<uint64_t>(&newer_function);
  auto& root = *new auto(copy_of(reinterpret_cast<uint64_t>(real_root)));
  auto& amd = *new auto(copy_of(root[AMD_TABLE]));
  const auto real = amd;
  amd.resize(KNOWN_AT_MOST);
  amd.resize(WORDS, newer);
  amd[0] = (amd[0] & UINT32_MAX) | 8 * WORDS << 32;
  root[AMD_TABLE] = reinterpret_cast<uint64_t>(amd.data());

  void* tracer = dlopen(std::getenv("TRACER"), RTLD_LAZY);
  if (!tracer ||
      !reinterpret_cast<decltype(&OnLoad)>(dlsym(tracer, "OnLoad"))(root.data(), version, 0, nullptr)) {
    std::abort();
  }
  size_t wrapped = 0, newer_changed = 0;
  for (size_t slot = 0; slot < real.size(); slot++) wrapped += slot > 0 && amd[slot] != real[slot];
  for (size_t slot = KNOWN_AT_MOST; slot < WORDS; slot++) newer_changed += amd[slot] != newer;
  std::printf("table wrapped=%zu newer_changed=%zu\n", wrapped, newer_changed);
  return true;
}
