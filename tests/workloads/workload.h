// What every workload shares: scenarios by name, checks, and reports to the test.
// A file defines its scenarios with SCENARIO and runs as `PROGRAM SCENARIO [ARGUMENT...]`.
#pragma once

#include <unistd.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <map>
#include <string>
#include <thread>
#include <vector>

// Leaves at once, so that a failed check cannot turn into a hang at exit.
[[noreturn]] inline void fail(const char* file, int line, const char* what, long long value) {
  std::fprintf(stderr, "%s:%d: failed: %s (%lld)\n", file, line, what, value);
  _exit(99);
}

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition, 0))

// For an HSA or HIP call that must succeed.
#define OK(call)                                                              \
  do {                                                                        \
    if (long long status_ = (call)) fail(__FILE__, __LINE__, #call, status_); \
  } while (false)

inline std::map<std::string, void (*)()> scenarios;
inline std::vector<std::string> arguments;

#define SCENARIO(name)                                                                           \
  static void scenario_##name();                                                                 \
  [[maybe_unused]] static bool listed_##name = scenarios.emplace(#name, scenario_##name).second; \
  static void scenario_##name()

// The scenario's argument at this position, from 0, as a number.
inline uint64_t number(size_t position) { return std::stoull(arguments.at(position)); }

inline uint64_t now_ns() {
  timespec time;
  clock_gettime(CLOCK_BOOTTIME, &time);
  return time.tv_sec * 1'000'000'000ull + time.tv_nsec;
}

// Prints `kind name=value ...`, which the test reads with Run::reports.
inline void report(std::string kind, std::initializer_list<std::pair<const char*, uint64_t>> fields) {
  for (auto [name, value] : fields) kind += std::string(" ") + name + "=" + std::to_string(value);
  std::puts(kind.c_str());
}

// Prints `name` for Running::wait_for, then waits for Running::send or Running::finish.
inline void checkpoint(const char* name) {
  std::puts(name);
  for (int letter = 0; letter != '\n' && letter != EOF;) letter = std::getchar();
}

// Runs `body(index)` on this many threads, and waits for them.
template <class Body>
void on_threads(unsigned count, Body body) {
  std::vector<std::thread> threads;
  for (unsigned index = 0; index < count; index++) threads.emplace_back(body, index);
  for (auto& thread : threads) thread.join();
}

// Bytes that differ by position and by seed, to check that data really moved.
inline std::vector<uint8_t> pattern(size_t size, unsigned seed) {
  std::vector<uint8_t> bytes(size);
  for (size_t at = 0; at < size; at++) bytes[at] = 1 + (at + seed * 37) % 251;
  return bytes;
}

int main(int count, char** words) {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  CHECK(count > 1 && scenarios.count(words[1]));
  arguments.assign(words + 2, words + count);
  scenarios[words[1]]();
}
