// Stands in for the SDK's roctx, which is not packaged: three tables, registered at the first call.
#include <atomic>
#include <cstdint>

extern "C" int rocprofiler_register_library_api_table(const char*, uint32_t (*)(), uint32_t, void**, uint64_t,
                                                      void*);
extern "C" uint32_t rocprofiler_register_import_roctx() { return 1; }

namespace {

thread_local int level;
std::atomic<uint64_t> last_range;

struct Core {
  uint64_t size = sizeof(Core);
  void (*mark)(const char*) = [](const char*) {};
  int (*push)(const char*) = [](const char*) { return level++; };
  int (*pop)() = [] { return level == 0 ? -1 : --level; };
  uint64_t (*start)(const char*) = [](const char*) { return ++last_range; };
  void (*stop)(uint64_t) = [](uint64_t) {};
};

struct Control {
  uint64_t size = sizeof(Control);
  int (*pause)(uint64_t) = [](uint64_t) { return 0; };
  int (*resume)(uint64_t) = [](uint64_t) { return 0; };
};

struct Naming {
  uint64_t size = sizeof(Naming);
  int (*thread)(const char*) = [](const char*) { return 0; };
};

struct Tables {
  Core core;
  Control control;
  Naming naming;

  Tables() {
    void* all[] = {&core, &control, &naming};
    uint64_t id = 0;
    rocprofiler_register_library_api_table("roctx", rocprofiler_register_import_roctx, 1, all, 3, &id);
  }
};

const Tables& tables() {
  static Tables registered;
  return registered;
}

}  // namespace

extern "C" {
void roctxMarkA(const char* text) { tables().core.mark(text); }
int roctxRangePushA(const char* text) { return tables().core.push(text); }
int roctxRangePop() { return tables().core.pop(); }
uint64_t roctxRangeStartA(const char* text) { return tables().core.start(text); }
void roctxRangeStop(uint64_t id) { tables().core.stop(id); }
int roctxProfilerPause(uint64_t thread) { return tables().control.pause(thread); }
int roctxProfilerResume(uint64_t thread) { return tables().control.resume(thread); }
int roctxNameOsThread(const char* name) { return tables().naming.thread(name); }
}
