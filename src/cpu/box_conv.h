// What convolutions that multiply pixels by filters share. A task is a box of output pixels times a range of panels.
// What the pixels read stays in L2, where it is or in a patch, while the panels stream past.
#pragma once

#include "cpu/epilogue.h"
#include "cpu/filters.h"
#include "cpu/kernels/gemm.h"
#include "cpu/patch.h"
#include "cpu/row_kernel.h"

namespace planish::cpu {

class BoxConv : public RowKernel {
 public:
  void run_rows(const Launch& launch, const Range& rows, std::byte* scratch) const final;

 protected:
  static constexpr int64_t kFinishColumns = 64;  // The epilogue follows the sums this closely.

  struct Task {
    const std::byte* image;
    int64_t z;
    Range y, x;
    int64_t pixel, pixels;  // Counting through the whole output.
    std::span<const Panel> panels;
  };

  // `vectors` is the width of the register tile. Boxes suit `tile_rows`, or by default that tile's.
  BoxConv(const Machine& machine, const Step& step, const Geometry& geometry, int vectors, const Packing& packing,
          int64_t tile_rows = 0);

  // `product` has its left operand, its rows and depth, and what to prefetch. That is `fresh` unless this thread's last
  // task had the same.
  virtual void multiply_box(const Launch& launch, const Task& task, Product product, bool fresh,
                            std::byte* scratch) const = 0;

  // Calls visit(panels, region) for each run of a task's panels that go to one output, of about `columns` at most.
  template <class Visit>
  static void for_each_run(const Task& task, int64_t columns, const Visit& visit) {
    for (auto first = task.panels.begin(), end = first; first != task.panels.end(); first = end) {
      Epilogue::Region region = {task.pixel, task.pixels, first->channel, 0};
      for (; end != task.panels.end() && end->output == first->output && region.columns < columns; ++end)
        region.columns += end->columns;
      visit(std::span(first, end), region);
    }
  }

  const GemmKernels& gemm_;
  const std::vector<Panel> panels_;
  const int64_t group_words_;        // Of a group's channels, as they are packed.
  std::vector<Epilogue> epilogues_;  // For each output.
  bool one_row_;                     // Whether the window is one pixel, so that all the pixels are one long row.
  int64_t channel_step_ = 1;
  std::vector<int64_t> row_offsets_;  // For the largest box.
  std::vector<int64_t> depth_offsets_;
  std::optional<Patch> patch_;  // None where the input is read in place.

 private:
  void cut_boxes(const Machine& machine, const Packing& packing, bool in_place, int64_t tile_rows);
  void list_offsets();
  Task task_of(const Launch& launch, int64_t plane, const Range& y, const Range& x,
               std::span<const Panel> panels) const;
  void multiply(const Launch& launch, const Task& task, Lookahead& lookahead, bool fresh, std::byte* scratch) const;
  Task task_at(const Launch& launch, int64_t index) const;
  void look_ahead_to_outputs(const Launch& launch, const Task& task, Lookahead& lookahead) const;
  void look_ahead_in_place(const Task& task, Lookahead& lookahead) const;
  void run_task(const Launch& launch, int64_t index, std::byte* scratch) const final;

  Geometry geometry_;
  const int64_t row_pixels_;  // Of the output, whatever `geometry_` makes of it.
  int64_t height_ = 1;        // Of a box.
  int64_t width_ = 1;
  int64_t boxes_ = 1;
  int64_t chunk_panels_ = 1;
  int64_t chunks_ = 1;
  int64_t patch_at_ = 0;
};

}  // namespace planish::cpu
