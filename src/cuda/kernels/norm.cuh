// LayerNorm and RMSNorm. A team of kTeam neighbouring threads reads a row once, and holds it in registers.
// A team of more than a warp is a whole CTA.
#pragma once

#include "rows.cuh"

namespace planish::cuda {

template <class Config>
class Norm {
  static constexpr int kLength = Config::kLength, kTeam = Config::kTeam;
  static constexpr int kHeld = divide_up(kLength, kTeam* kRowVector);
  template <class T>
  using Part = Fragment<Slot<0, T, kLength % kRowVector == 0>, kRowVector>;

 public:
  using Params = NormParams;
  static constexpr int kThreads = Config::kThreads, kCtasPerSm = 1;

  PLANISH_DEVICE static void run(const Params& p, Turn turn) {
    const Strided* operands = p.loop.operands;
    const u32 row = blockIdx.x * (kThreads / kTeam) + threadIdx.x / kTeam;
    const Offsets<Config::kResidual ? 5 : 2> first(p.loop, min(row, p.loop.extents.count - 1));
    Part<float> scale[kHeld], bias[kHeld];
    const auto load_weights = [&] {
      load<float>(scale, operands[2], 0);
      load<float>(bias, operands[3], 0);
    };
    if (Config::kWeightsFirst) load_weights();
    begin_turn(turn);

    Part<typename Config::Input> input[kHeld];
    [[maybe_unused]] Part<typename Config::Residual> residual[kHeld];
    load<typename Config::Input>(input, operands[1], first.of[1]);
    if constexpr (Config::kResidual) load<typename Config::Residual>(residual, operands[4], first.of[4]);
    float x[kHeld][kRowVector];
    float sums[kHeld] = {}, squares[kHeld] = {};
    for_each(
        [&](int v, int i) { sums[v] += x[v][i] = Config::kResidual ? input[v][i] + residual[v][i] : input[v][i]; });
    const float mean = Config::kCentred ? mean_of(sums, 0) : 0;
    for_each([&](int v, int i) {
      x[v][i] = kLength % (kTeam * kRowVector) == 0 || column(v) + i < kLength ? x[v][i] - mean : 0;
      squares[v] += x[v][i] * x[v][i];
    });
    const float factor = rsqrtf(mean_of(squares, 1) + p.epsilon);

    if (!Config::kWeightsFirst) load_weights();
    for_each([&](int v, int i) { x[v][i] = x[v][i] * factor * scale[v][i] + bias[v][i]; });
    if (row >= p.loop.extents.count) return;
    using Output = typename Config::Output;
#pragma unroll
    for (int v = 0; v < kHeld; ++v)
      store_some<Output>(address_at<Output>(operands[0], first.of[0] + column(v)), x[v], left(v));
  }

 private:
  PLANISH_DEVICE static int column(int v) { return (v * kTeam + threadIdx.x % kTeam) * kRowVector; }
  // How many elements vector v has, in a form that the compiler can mostly work out.
  PLANISH_DEVICE static int left(int v) {
    if ((v + 1) * kTeam * kRowVector <= kLength) return kRowVector;
    return kLength % kRowVector != 0 ? kLength - column(v) : column(v) < kLength ? kRowVector : 0;
  }

  template <class T>
  PLANISH_DEVICE static void load(Part<T> (&parts)[kHeld], const Strided& operand, i64 first) {
#pragma unroll
    for (int v = 0; v < kHeld; ++v) parts[v].load(address_at<T>(operand, first + column(v)), 1, left(v));
  }

  template <class Body>
  PLANISH_DEVICE static void for_each(Body body) {
#pragma unroll
    for (int i = 0; i < kHeld * kRowVector; ++i) body(i / kRowVector, i % kRowVector);
  }

  // Each `round` has shared memory of its own, which saves a barrier.
  PLANISH_DEVICE static float mean_of(const float (&sums)[kHeld], int round) {
    float sum = sums[0];
#pragma unroll
    for (int v = 1; v < kHeld; ++v) sum += sums[v];
    sum = sum_of_lanes<min_of(kTeam, 32)>(sum);
    if constexpr (kTeam > 32) {
      float* partial = shared_memory<float>() + 32 * round;
      if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
      __syncthreads();
      sum = partial[0];
#pragma unroll
      for (int warp = 1; warp < kTeam / 32; ++warp) sum += partial[warp];
    }
    return sum * (1.0F / kLength);
  }
};

}  // namespace planish::cuda
