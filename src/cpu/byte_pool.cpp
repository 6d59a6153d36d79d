// The maximum of each window of 8-bit integers. A task is a row of the output.
#include <algorithm>

#include "cpu/geometry.h"
#include "cpu/tactics.h"
#include "ir/ops/pool.h"

namespace planish::cpu {
namespace {

template <class Byte>
void keep_larger(Byte* __restrict largest, const Byte* __restrict other, int64_t count) {
  for (int64_t i = 0; i < count; ++i) largest[i] = std::max(largest[i], other[i]);
}

template <class Byte>
class BytePool final : public TaskKernel {
 public:
  BytePool(const Machine& machine, const Step& step)
      : TaskKernel(machine),
        geometry_(*geometry_of(step, step.op.as<Pool>()->window)),
        pitch_(*step.outputs[0].layout.pixel_pitch()) {
    reserve(geometry_.x.input * geometry_.channels);
    set_tasks(geometry_.pixels() / geometry_.x.output, flops(step) / 16);
  }

 private:
  // Down the columns first, so that neighbouring outputs share that work.
  void run_task(const Launch& launch, int64_t row, std::byte* scratch) const override {
    const Geometry& g = geometry_;
    const auto for_each_tap = [](const WindowAxis& axis, int64_t index, const auto& visit) {
      const Range taps = inside(axis.source(index, 0), axis.dilation, axis.kernel, axis.input);
      for (int64_t tap = taps.begin; tap < taps.end; ++tap) visit(axis.source(index, tap));
    };
    const Byte* image = reinterpret_cast<const Byte*>(launch.inputs[0]) + row / g.y.output / g.z.output * g.image_step;
    auto* columns = reinterpret_cast<Byte*>(scratch);
    std::fill_n(columns, g.x.input * g.channels, std::numeric_limits<Byte>::min());
    const int64_t run = g.x.step == g.channels ? g.x.input : 1;
    for_each_tap(g.z, row / g.y.output % g.z.output, [&](int64_t z) {
      for_each_tap(g.y, row % g.y.output, [&](int64_t y) {
        for (int64_t x = 0; x < g.x.input; x += run)
          keep_larger(columns + x * g.channels, image + z * g.z.step + y * g.y.step + x * g.x.step, run * g.channels);
      });
    });
    for (int64_t x = 0; x < g.x.output; ++x) {
      Byte* target = reinterpret_cast<Byte*>(launch.outputs[0]) + (row * g.x.output + x) * pitch_;
      std::fill_n(target, g.channels, std::numeric_limits<Byte>::min());
      for_each_tap(g.x, x, [&](int64_t column) { keep_larger(target, columns + column * g.channels, g.channels); });
    }
  }

  Geometry geometry_;
  int64_t pitch_;
};

}  // namespace

std::vector<Tactic> byte_pool_tactics(const Machine& machine, const Step& step) {
  const Pool& pool = *step.op.as<Pool>();
  if (pool.kind != Pool::Kind::kMax || !geometry_of(step, pool.window)) return {};
  return (step.inputs[0].dtype == DType::kInt8 ? only_tactic<BytePool<int8_t>>
                                               : only_tactic<BytePool<uint8_t>>)("window", machine, step);
}

}  // namespace planish::cpu
