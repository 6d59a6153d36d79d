// A chain, by the kernels of its links: one after the other, or all on a few rows at a time.
#include "backend/chain.h"

#include <algorithm>
#include <cstring>

#include "base/math.h"
#include "cpu/row_kernel.h"
#include "cpu/tactics.h"
#include "ir/ops/conv.h"

namespace planish::cpu {
namespace {

constexpr size_t kMostLinkInputs = Conv::kOperands + kMaxExprInputs;

struct Link {
  std::shared_ptr<const RowKernel> kernel;
  WindowAxis y;
  size_t first_operand, operands;  // Among the chain's inputs.
  int64_t pixel_bytes, row_bytes;  // Of its output.
  int64_t result_at = 0;           // In the scratch.

  // Calls body(launch), for the link with this input and output.
  template <class Body>
  void with_launch(const Launch& chain, std::byte* input, std::byte* output, const Body& body) const {
    std::array<std::byte*, kMostLinkInputs> inputs = {input};
    std::copy_n(chain.inputs.begin() + static_cast<ptrdiff_t>(first_operand), operands, inputs.begin() + 1);
    body(Launch{std::span(inputs).first(1 + operands), {&output, 1}, chain.scratch});
  }

  Range sources(const Range& rows) const {
    if (rows.size() <= 0) return {};
    return {std::max<int64_t>(0, y.source(rows.begin, 0)), std::min(y.input, y.source(rows.end - 1, y.kernel - 1) + 1)};
  }
};

std::vector<Link> links_of(const Chain& chain, std::span<const Tactic> tactics, WeightStore& weights) {
  std::vector<Link> links;
  size_t first_operand = 1;
  for (const Step& step : chain.links) {
    const Geometry geometry = geometry_of(step, Chain::window_of(step)).value();
    const int64_t pixel_bytes = step.outputs[0].shape()[1] * int64_t{sizeof(float)};
    links.push_back({std::dynamic_pointer_cast<const RowKernel>(tactics[links.size()].prepare(weights)), geometry.y,
                     first_operand, step.inputs.size() - 1, pixel_bytes, geometry.x.output * pixel_bytes});
    PLANISH_ASSERT(links.back().kernel && links.back().operands < kMostLinkInputs);
    first_operand += links.back().operands;
  }
  return links;
}

class InTurn final : public Kernel {
 public:
  InTurn(std::vector<Link> links, int64_t images) : links_(std::move(links)) {
    constexpr int64_t kCacheLine = 64;
    int64_t sizes[2] = {};  // The links take turns with two buffers.
    for (size_t i = 0; i < links_.size(); ++i) {
      const Link& link = links_[i];
      bytes_ = std::max(bytes_, round_up(link.kernel->scratch_bytes(), kCacheLine));
      if (i + 1 < links_.size())
        sizes[i % 2] = std::max(sizes[i % 2], round_up(images * link.y.output * link.row_bytes, kCacheLine));
    }
    for (size_t i = 0; i < links_.size(); ++i) links_[i].result_at = bytes_ + (i % 2 == 0 ? 0 : sizes[0]);
    bytes_ += sizes[0] + sizes[1];
  }

  int64_t scratch_bytes() const override { return bytes_; }

  void run(Queue& queue, const Launch& launch) const override {
    std::byte* input = launch.inputs[0];
    for (const Link& link : links_) {
      std::byte* output = &link == &links_.back() ? launch.outputs[0] : launch.scratch + link.result_at;
      link.with_launch(launch, std::exchange(input, output), output,
                       [&](const Launch& own) { link.kernel->run(queue, own); });
    }
  }

 private:
  std::vector<Link> links_;
  int64_t bytes_ = 0;
};

// A task is a band of the output's rows, which it goes down a stripe at a time. Each link but the last keeps a window
// of its latest rows, so only those around the border of two bands are computed twice.
class InBands final : public TaskKernel {
 public:
  InBands(const Machine& machine, const Step& step, std::vector<Link> links, int64_t bands_per_thread)
      : TaskKernel(machine), links_(std::move(links)) {
    const int64_t images = step.outputs[0].shape()[0];
    const int64_t height = links_.back().y.output;
    const int64_t threads = machine.pool.threads();
    bands_ = threads == 1 ? 1 : std::min(height, ceil_div(bands_per_thread * threads, images));
    const auto bytes_at = [&](int64_t stripe) {
      int64_t bytes = 0;
      for_each_window(stripe, [&](const Link& link, int64_t rows) { bytes += rows * link.row_bytes; });
      return bytes;
    };
    while (stripe_ < ceil_div(height, bands_) && bytes_at(stripe_ + 1) <= machine.l2_bytes / 2) ++stripe_;
    reserve(std::ranges::max(links_, {}, [](const Link& link) { return link.kernel->reserved(); }).kernel->reserved());
    for_each_window(stripe_, [&](Link& link, int64_t rows) {
      link.result_at = reserve(rows * link.row_bytes + RowKernel::kOverreadPixels * link.pixel_bytes);
    });
    set_tasks(images * bands_, flops(step) / 16);
  }

 private:
  template <class Visit>
  void for_each_window(int64_t rows, const Visit& visit) {
    for (size_t i = links_.size() - 1; i > 0; --i) {
      const WindowAxis& y = links_[i].y;
      rows = std::min(y.input, y.source(rows - 1, y.kernel - 1) - y.source(0, 0) + 1);
      visit(links_[i - 1], rows);
    }
  }

  void run_task(const Launch& launch, int64_t task, std::byte* scratch) const override {
    const size_t last = links_.size() - 1;
    const int64_t image = task / bands_;
    const int64_t height = links_[last].y.output;
    const int64_t end = height * (task % bands_ + 1) / bands_;
    std::array<Range, Chain::kMostLinks> held;
    for (int64_t top = height * (task % bands_) / bands_; top < end; top += stripe_) {
      std::array<Range, Chain::kMostLinks> needed;
      needed[last] = {top, std::min(top + stripe_, end)};
      const auto missing = [&](size_t i) { return Range{std::max(needed[i].begin, held[i].end), needed[i].end}; };
      for (size_t i = last; i > 0; --i) needed[i - 1] = links_[i].sources(missing(i));

      std::byte* input = launch.inputs[0];
      for (size_t i = 0; i <= last; ++i) {
        const Link& link = links_[i];
        const Range rows = missing(i);
        const int64_t above = image * link.y.output;
        std::byte* output = launch.outputs[0];
        if (i < last) {
          std::byte* window = scratch + link.result_at;
          if (rows.size() > 0) slide(window, link.row_bytes, held[i], needed[i]);
          output = window - (above + held[i].begin) * link.row_bytes;  // Where the whole tensor would start.
        }
        link.with_launch(launch, std::exchange(input, output), output, [&](const Launch& own) {
          if (rows.size() > 0) link.kernel->run_rows(own, {above + rows.begin, above + rows.end}, scratch);
        });
      }
    }
  }

  // Moves the rows that are still needed to the front.
  static void slide(std::byte* window, int64_t row_bytes, Range& held, const Range& needed) {
    if (needed.begin < held.end)
      std::memmove(window, window + (needed.begin - held.begin) * row_bytes, (held.end - needed.begin) * row_bytes);
    held = needed;
  }

  std::vector<Link> links_;
  int64_t bands_;       // Of an image.
  int64_t stripe_ = 1;  // Rows of the output.
};

}  // namespace

std::vector<Tactic> chain_tactics(const Machine& machine, const Target& target, const Step& step) {
  constexpr int64_t kRowsPerThread = 5;  // With fewer, too many are computed twice.
  const Chain& chain = *step.op.as<Chain>();
  std::vector<Tactic> parts;
  uint32_t packed = 0;
  size_t before = 0;
  for (const Step& link : chain.links) {
    const std::vector<Tactic> own = target.tactics(link, {});
    const auto by_rows = std::ranges::find_if(own, [](const Tactic& one) { return !one.name.starts_with("winograd"); });
    if (by_rows == own.end()) return {};
    parts.push_back(*by_rows);
    packed |= by_rows->packed_inputs << before;
    before += link.inputs.size() - 1;
  }
  const Shape& shape = step.outputs[0].shape();
  const auto tactic = [&](int64_t bands) {
    return Tactic{.name = bands == 0 ? "in turn" : fmt::format("bands {}", bands),
                  .packed_inputs = packed,
                  .prepare = [&, parts, bands](WeightStore& weights) -> std::shared_ptr<const Kernel> {
                    std::vector<Link> links = links_of(chain, parts, weights);
                    if (bands == 0) return std::make_shared<const InTurn>(std::move(links), shape[0]);
                    return std::make_shared<const InBands>(machine, step, std::move(links), bands);
                  }};
  };
  if (shape[0] * shape[2] < kRowsPerThread * machine.pool.threads()) return {tactic(0), tactic(1), tactic(2)};
  return {tactic(1), tactic(2), tactic(0)};
}

}  // namespace planish::cpu
