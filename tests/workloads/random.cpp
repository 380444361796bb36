// Runs the steps that a property test made up, on THREADS threads that share two queues of SLOTS.
// A step is four words: its verb, a queue, a signal and a number.
#include <array>
#include <memory>

#include "hsa_workload.h"

constexpr size_t SIGNALS = 3;

class Interpreter {
 public:
  Interpreter(const Session& session, const Queue& second, unsigned thread)
      : session_(session), second_(second), thread_(thread) {
    for (auto& signal : signals_) signal = std::make_unique<Signal>(0);
  }

  void step(const std::string& verb, size_t queue_index, size_t signal_index, uint64_t count) {
    const Queue& queue = queue_index == 0 ? session_.queue : queue_index == 1 ? second_ : *own_;
    // The signal after the last stands for none.
    auto signal = [&](uint64_t operations) { return raise(signal_index, operations); };
    const size_t chosen = signal_index % SIGNALS;
    if (verb == "launch") {
      for (uint64_t left = count; left > 0; left--) queue.submit(kernel(signal(1)));
    } else if (verb == "side_by_side") {
      for (uint64_t left = count; left > 0; left--) {
        Packet packet = kernel(signal(1));
        packet.header &= ~BARRIER_BIT;
        queue.submit(packet);
      }
    } else if (verb == "batch") {
      const hsa_signal_t last = signal(1);
      const uint64_t first = queue.reserve(count);
      for (uint64_t at = count; at-- > 0;)
        queue.write(first + at, kernel(at == count - 1 ? last : hsa_signal_t{}));
      queue.ring(first + count - 1);
    } else if (verb == "overtake") {
      const hsa_signal_t both = signal(2);
      const uint64_t first = queue.reserve(2);
      for (const uint64_t index : {first + 1, first}) {
        queue.write(index, kernel(both));
        queue.ring(index);
      }
    } else if (verb == "barrier") {
      queue.submit(barrier({}, signal(1)));
    } else if (verb == "depend") {
      queue.submit(barrier(*signals_[chosen]));
      is_awaited_[chosen] = true;
    } else if (verb == "copy") {
      OK(hsa_amd_memory_async_copy(device_, session_.gpu.handle, host_, session_.hsa.cpu.handle, 100 + count,
                                   0, nullptr, raise(chosen, 1)));
    } else if (verb == "wait") {
      wait(*signals_[chosen], count);
    } else if (verb == "new_signal") {
      wait(*signals_[chosen], count);
      raise(chosen, 0);
      signals_[chosen] = std::make_unique<Signal>(0);
    } else if (verb == "new_queue") {
      own_->drain();
      own_ = std::make_unique<Queue>(session_.gpu, number(1));
    } else {
      CHECK(verb == "sleep");
      usleep(100 * count);
    }
  }

  void finish() {
    drain();
    for (auto& signal : signals_) signal->wait();
  }

 private:
  Packet kernel(hsa_signal_t completes) {
    tag_++;
    Packet packet = (tag_ % 4 ? session_.alpha : session_.beta).launch(tag_, completes);
    packet.grid_size_y = thread_ + 1;
    return packet;
  }

  void drain() {
    for (const Queue* queue : std::array<const Queue*, 3>{&session_.queue, &second_, own_.get()})
      queue->drain();
    is_awaited_ = {};
  }

  hsa_signal_t raise(size_t index, uint64_t operations) {
    if (index == SIGNALS) return {};
    // A barrier that has yet to see the signal at 0 would otherwise wait for work behind it.
    if (is_awaited_[index]) drain();
    hsa_signal_add_screlease(*signals_[index], operations);
    return *signals_[index];
  }

  static void wait(const Signal& signal, uint64_t how) {
    if (how % 2) signal.wait();
    while (signal.value() > 0) usleep(20);
    CHECK(signal.value() == 0);
  }

  const Session& session_;
  const Queue& second_;
  const unsigned thread_;
  std::unique_ptr<Queue> own_ = std::make_unique<Queue>(session_.gpu, number(1));
  uint8_t* host_ = session_.hsa.allocate(session_.hsa.cpu, 4096);
  uint8_t* device_ = session_.hsa.allocate(session_.gpu, 4096);
  std::array<std::unique_ptr<Signal>, SIGNALS> signals_;
  std::array<bool, SIGNALS> is_awaited_{};
  uint32_t tag_ = 0;
};

SCENARIO(steps) {
  const Session session(number(1));
  const Queue second(session.gpu, number(1));
  on_threads(number(0), [&](unsigned thread) {
    Interpreter interpreter(session, second, thread);
    for (size_t at = 2; at < arguments.size(); at += 4)
      interpreter.step(arguments[at], number(at + 1), number(at + 2), number(at + 3));
    interpreter.finish();
  });
}
