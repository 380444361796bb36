// Preloaded, it makes the folder DISK_FOLDER behave as a network file system without shared mappings.
// The file DISK_FAULTS holds the present faults, among `read-only` and `broken`. With `stalled`,
// `stalled-exports` or `stalled-capture`, access waits for as long as the test has that file locked.
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

static bool is_on_disk(const char* path) {
  const char* folder = std::getenv("DISK_FOLDER");
  return std::strncmp(path, folder, std::strlen(folder)) == 0;
}

struct Path {
  char text[PATH_MAX] = "";

  explicit Path(int file) {
    char link[32];
    std::snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    syscall(SYS_readlink, link, text, sizeof text - 1);
  }
};

// Waits out a stall, then sets errno if the access has to fail.
static bool refuses(const char* path, bool writes) {
  if (!is_on_disk(path)) return false;
  char fault[32] = "";
  int file = syscall(SYS_open, std::getenv("DISK_FAULTS"), O_RDONLY | O_CLOEXEC);
  syscall(SYS_read, file, fault, sizeof fault - 1);
  auto is = [&](const char* name) { return std::strcmp(fault, name) == 0; };
  const bool is_export = std::strstr(path, "/.hsatrace-"), is_capture = !std::strstr(path, ".htr.");
  if (is("stalled") || (is("stalled-exports") && is_export) || (is("stalled-capture") && is_capture))
    flock(file, LOCK_SH);
  syscall(SYS_close, file);
  if (is("broken")) errno = EIO;
  if (is("read-only")) errno = EROFS;
  return is("broken") || (is("read-only") && writes);
}

// The name that the linker sees is given apart, since the C library has declared the function already.
#define REPLACE(name, parameters, arguments, refusal)                                       \
  extern "C" long faulty_##name parameters __asm__(#name);                                  \
  long faulty_##name parameters {                                                           \
    static auto next = reinterpret_cast<decltype(&faulty_##name)>(dlsym(RTLD_NEXT, #name)); \
    return (refusal) ? -1 : next arguments;                                                 \
  }

REPLACE(open, (const char* path, int flags, int mode), (path, flags, mode), refuses(path, flags& O_ACCMODE))
REPLACE(open64, (const char* path, int flags, int mode), (path, flags, mode), refuses(path, flags& O_ACCMODE))
REPLACE(mkdir, (const char* path, int mode), (path, mode), refuses(path, true))
REPLACE(unlink, (const char* path), (path), refuses(path, true))
REPLACE(pwrite64, (int file, const void* data, size_t size, off_t at), (file, data, size, at),
        refuses(Path(file).text, true))
REPLACE(writev, (int file, const iovec* parts, int count), (file, parts, count),
        refuses(Path(file).text, true))
REPLACE(mmap64, (void* at, size_t size, int access, int flags, int file, off_t offset),
        (at, size, access, flags, file, offset),
        file >= 0 && (flags & MAP_SHARED) && is_on_disk(Path(file).text) && (errno = ENODEV))

// With DISK_LOOKS_LOCAL, only trying a mapping shows that there is none.
extern "C" int fstatfs64(int file, struct statfs64* result) noexcept {
  int status = syscall(SYS_fstatfs, file, result);
  if (is_on_disk(Path(file).text) && !std::getenv("DISK_LOOKS_LOCAL")) result->f_type = NFS_SUPER_MAGIC;
  return status;
}
