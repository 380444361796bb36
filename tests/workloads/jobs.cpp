// Several processes of one job.
#include <signal.h>
#include <sys/wait.h>

#include "hsa_workload.h"

// On the GPU of that number, without shutting down.
void finish_kernels(unsigned gpu_index, uint32_t count) {
  const Agent gpu = (new Hsa)->gpus.at(gpu_index);
  const Kernel alpha = (new Module(gpu))->kernel("alpha");
  const Queue& queue = *new Queue(gpu);
  for (uint32_t tag = 1; tag <= count; tag++) queue.submit(alpha.launch(tag));
  queue.drain();
}

// Rank R runs 100 + R kernels on GPU R.
SCENARIO(rank) {
  const unsigned rank = std::stoi(std::getenv("OMPI_COMM_WORLD_RANK"));
  finish_kernels(rank, 100 + rank);
}

// Forks a worker that runs `body` and then sleeps. Returns once `body` has.
template <class Body>
pid_t start_worker(Body body) {
  int ready[2];
  CHECK(pipe(ready) == 0);
  const pid_t worker = fork();
  char byte = 0;
  if (worker == 0) {
    body();
    CHECK(write(ready[1], &byte, 1) == 1);
    sleep(120);
    _exit(0);
  }
  close(ready[1]);
  CHECK(read(ready[0], &byte, 1) == 1);
  return worker;
}

// Four workers run 1000 kernels each. As in a server that shuts down, the first is ended by SIGTERM,
// and the others are then killed.
SCENARIO(workers) {
  std::vector<pid_t> workers;
  for (unsigned gpu = 0; gpu < 4; gpu++) workers.push_back(start_worker([&] { finish_kernels(gpu, 1000); }));
  for (const pid_t worker : workers) {
    const int sent = worker == workers[0] ? SIGTERM : SIGKILL;
    int status;
    CHECK(kill(worker, sent) == 0 && waitpid(worker, &status, 0) == worker);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == sent);
  }
}

// It and a worker that ignores SIGINT run 1000 kernels each, then sleep.
SCENARIO(stubborn_worker) {
  const pid_t worker = start_worker([] {
    signal(SIGINT, SIG_IGN);
    finish_kernels(0, 1000);
  });
  finish_kernels(0, 1000);
  report("worker", {{"pid", worker}});
  sleep(120);
}
