// A small inference server. Three streams each take a batch from the host, run it through two
// transformer layers and hand it back; then a captured graph decodes token after token.
//
//   hipcc -std=c++17 -O2 --offload-arch=gfx90a inference.hip -o inference
#include <hip/hip_runtime.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#define HIP(call)                                                        \
  do {                                                                   \
    if (hipError_t error = (call)) {                                     \
      std::fprintf(stderr, "%s: %s\n", #call, hipGetErrorString(error)); \
      std::exit(1);                                                      \
    }                                                                    \
  } while (false)

constexpr int WIDTH = 256, TOKENS = 256, LAYERS = 2, STREAMS = 3, BATCHES = 4, DECODE_STEPS = 8;
constexpr size_t VALUES = size_t{WIDTH} * WIDTH, BYTES = VALUES * sizeof(float);
static_assert(TOKENS == WIDTH, "every matrix has one size");

namespace nn {

// The sum of `value` over a workgroup of WIDTH threads.
__device__ float row_sum(float value) {
  __shared__ float sums[WIDTH];
  __syncthreads();
  sums[threadIdx.x] = value;
  for (unsigned step = WIDTH / 2; step > 0; step /= 2) {
    __syncthreads();
    if (threadIdx.x < step) sums[threadIdx.x] += sums[threadIdx.x + step];
  }
  __syncthreads();
  return sums[0];
}

template <class T, int TILE>
__global__ void gemm(const T* a, const T* b, T* out) {
  __shared__ T a_tile[TILE][TILE], b_tile[TILE][TILE];
  unsigned row = blockIdx.y * TILE + threadIdx.y, column = blockIdx.x * TILE + threadIdx.x;
  T sum = 0;
  for (int base = 0; base < WIDTH; base += TILE) {
    a_tile[threadIdx.y][threadIdx.x] = a[row * WIDTH + base + threadIdx.x];
    b_tile[threadIdx.y][threadIdx.x] = b[(base + threadIdx.y) * WIDTH + column];
    __syncthreads();
    for (int k = 0; k < TILE; k++) sum += a_tile[threadIdx.y][k] * b_tile[k][threadIdx.x];
    __syncthreads();
  }
  out[row * WIDTH + column] = sum;
}

// The rest take one workgroup for each token.

__global__ void rms_norm(const float* in, float* out) {
  unsigned at = blockIdx.x * WIDTH + threadIdx.x;
  out[at] = in[at] * rsqrtf(row_sum(in[at] * in[at]) / WIDTH + 1e-6f);
}

__global__ void attention_scores(const float* queries, const float* keys, float* scores) {
  float sum = 0;
  for (int k = 0; k < WIDTH; k++) sum += queries[blockIdx.x * WIDTH + k] * keys[threadIdx.x * WIDTH + k];
  scores[blockIdx.x * WIDTH + threadIdx.x] = sum * rsqrtf(WIDTH);
}

__global__ void softmax(float* scores) {
  unsigned at = blockIdx.x * WIDTH + threadIdx.x;
  float weight = expf(scores[at]);
  scores[at] = weight / row_sum(weight);
}

__global__ void add_gelu(const float* in, float* residual) {
  unsigned at = blockIdx.x * WIDTH + threadIdx.x;
  residual[at] += 0.5f * in[at] * (1 + erff(in[at] * 0.70710678f));
}

}  // namespace nn

// One stream, with the memory for one batch.
struct Worker {
  hipStream_t stream;
  float *host, *state, *normed, *scores, *mixed;

  Worker() {
    HIP(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    HIP(hipHostMalloc(&host, BYTES));
    std::fill_n(host, VALUES, 1.0f);
    for (float** buffer : {&state, &normed, &scores, &mixed}) HIP(hipMalloc(buffer, BYTES));
  }
  Worker(const Worker&) = delete;
  ~Worker() {
    for (float* buffer : {state, normed, scores, mixed}) HIP(hipFree(buffer));
    HIP(hipHostFree(host));
    HIP(hipStreamDestroy(stream));
  }

  void forward(const float* weights, int tokens) const {
    const dim3 tiles(WIDTH / 16, tokens / 16), tile(16, 16);
    for (int layer = 0; layer < LAYERS; layer++) {
      nn::rms_norm<<<tokens, WIDTH, 0, stream>>>(state, normed);
      nn::gemm<float, 16><<<tiles, tile, 0, stream>>>(normed, weights + layer * VALUES, mixed);
      nn::attention_scores<<<tokens, WIDTH, 0, stream>>>(mixed, normed, scores);
      nn::softmax<<<tokens, WIDTH, 0, stream>>>(scores);
      nn::gemm<float, 16><<<tiles, tile, 0, stream>>>(scores, normed, mixed);
      nn::add_gelu<<<tokens, WIDTH, 0, stream>>>(mixed, state);
    }
    HIP(hipGetLastError());
  }

  void serve_batch(const float* weights) const {
    HIP(hipMemcpyAsync(state, host, BYTES, hipMemcpyHostToDevice, stream));
    forward(weights, TOKENS);
    HIP(hipMemcpyAsync(host, state, BYTES, hipMemcpyDeviceToHost, stream));
  }
};

// Returns the GPU's time for all steps, in milliseconds.
float decode(const Worker& worker, const float* weights) {
  hipGraph_t graph;
  hipGraphExec_t step;
  HIP(hipStreamBeginCapture(worker.stream, hipStreamCaptureModeGlobal));
  worker.forward(weights, 16);
  HIP(hipStreamEndCapture(worker.stream, &graph));
  HIP(hipGraphInstantiate(&step, graph, nullptr, nullptr, 0));

  hipEvent_t start, stop;
  HIP(hipEventCreate(&start));
  HIP(hipEventCreate(&stop));
  HIP(hipEventRecord(start, worker.stream));
  for (int token = 0; token < DECODE_STEPS; token++) HIP(hipGraphLaunch(step, worker.stream));
  HIP(hipEventRecord(stop, worker.stream));
  HIP(hipEventSynchronize(stop));
  float milliseconds;
  HIP(hipEventElapsedTime(&milliseconds, start, stop));

  for (hipEvent_t event : {start, stop}) HIP(hipEventDestroy(event));
  HIP(hipGraphExecDestroy(step));
  HIP(hipGraphDestroy(graph));
  return milliseconds;
}

int main() {
  const Worker workers[STREAMS];
  float* weights;
  HIP(hipMalloc(&weights, LAYERS * BYTES));
  HIP(hipMemset(weights, 0, LAYERS * BYTES));
  HIP(hipDeviceSynchronize());

  for (int batch = 0; batch < BATCHES; batch++) {
    for (const Worker& worker : workers) worker.serve_batch(weights);
  }
  HIP(hipDeviceSynchronize());
  float milliseconds = decode(workers[0], weights);

  std::printf("Served %d batches on %d streams, then decoded %d tokens in %.2f ms.\n", BATCHES * STREAMS,
              STREAMS, DECODE_STEPS, milliseconds);
  HIP(hipFree(weights));
}
