// Preloaded, it lets a program move CLOCK_BOOTTIME ahead, for the simulated GPU and the tracer alike.
// The TSC goes on as before, as if it had stood still. With HIDE_TSC, the kernel does not offer it.
#include <dlfcn.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <ctime>

static std::atomic<uint64_t> skipped_ns;

extern "C" void skip_time(uint64_t ns) { skipped_ns += ns; }

extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
  static auto next = reinterpret_cast<decltype(&clock_gettime)>(dlsym(RTLD_NEXT, "clock_gettime"));
  int status = next(clock, time);
  if (status == 0 && clock == CLOCK_BOOTTIME) {
    uint64_t ns = time->tv_nsec + skipped_ns;
    time->tv_sec += ns / 1'000'000'000;
    time->tv_nsec = ns % 1'000'000'000;
  }
  return status;
}

extern "C" int open64(const char* path, int flags, int mode) {
  static auto next = reinterpret_cast<decltype(&open64)>(dlsym(RTLD_NEXT, "open64"));
  if (!std::getenv("HIDE_TSC") || !std::strstr(path, "available_clocksource")) return next(path, flags, mode);
  errno = ENOENT;
  return -1;
}
