// Stands in for RCCL as AMD builds it: a table that is registered at the first call, and one kernel
// for each operation or group. The table is as long as in ROCm 6.3.
#include <cstddef>
#include <cstdint>

extern "C" int rocprofiler_register_library_api_table(const char*, uint32_t (*)(), uint32_t, void**, uint64_t,
                                                      void*);
extern "C" uint32_t rocprofiler_register_import_rccl() { return 1; }

namespace {

struct Communicator {
  int rank, ranks;
  void (*launch)(void* stream);
};

int depth;
Communicator* waiting;
void* waiting_stream;

int flush() {
  if (depth == 0 && waiting) waiting->launch(waiting_stream);
  return 0;
}

int enqueue(Communicator* communicator, void* stream) {
  constexpr int INVALID_ARGUMENT = 4;
  waiting = communicator;
  waiting_stream = stream;
  return communicator ? flush() : INVALID_ARGUMENT;
}

int all_reduce(void*, void*, size_t, int, int, Communicator* on, void* stream) { return enqueue(on, stream); }
int all_to_all(void*, void*, void*, void*, void*, void*, int, Communicator* on, void* stream) {
  return enqueue(on, stream);
}
int send_or_receive(void*, size_t, int, int, Communicator* on, void* stream) { return enqueue(on, stream); }
int group_start() { return depth++, 0; }
int group_end() { return depth--, flush(); }
int count_ranks(Communicator* of, int* ranks) { return *ranks = of->ranks, 0; }
int user_rank(Communicator* of, int* rank) { return *rank = of->rank, 0; }

struct Table {
  uint64_t size = sizeof(Table);
  void* slots[37] = {};

  Table() {
    slots[1] = reinterpret_cast<void*>(all_reduce);
    slots[3] = reinterpret_cast<void*>(all_to_all);
    slots[9] = slots[10] = reinterpret_cast<void*>(send_or_receive);
    slots[13] = reinterpret_cast<void*>(group_start);
    slots[14] = reinterpret_cast<void*>(group_end);
    slots[27] = reinterpret_cast<void*>(count_ranks);
    slots[29] = reinterpret_cast<void*>(user_rank);
    void* all[] = {this};
    uint64_t id = 0;
    rocprofiler_register_library_api_table("rccl", rocprofiler_register_import_rccl, 1, all, 1, &id);
  }
};

const Table& table() {
  static Table registered;
  return registered;
}

template <class... Arguments>
int through(int slot, Arguments... values) {
  return reinterpret_cast<int (*)(Arguments...)>(table().slots[slot])(values...);
}

}  // namespace

extern "C" {
int ncclAllReduce(void* from, void* to, size_t count, int type, int reduction, Communicator* on,
                  void* stream) {
  return through(1, from, to, count, type, reduction, on, stream);
}
int ncclAllToAllv(void* from, void* sent, void* sent_at, void* to, void* got, void* got_at, int type,
                  Communicator* on, void* stream) {
  return through(3, from, sent, sent_at, to, got, got_at, type, on, stream);
}
int ncclSend(void* from, size_t count, int type, int peer, Communicator* on, void* stream) {
  return through(9, from, count, type, peer, on, stream);
}
int ncclRecv(void* to, size_t count, int type, int peer, Communicator* on, void* stream) {
  return through(10, to, count, type, peer, on, stream);
}
int ncclGroupStart() { return through(13); }
int ncclGroupEnd() { return through(14); }
}
