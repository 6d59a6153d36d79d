#include "backend/reference_tactic.h"

namespace planish {
namespace {

// A host copy of the memory that an operand spans, gaps and all.
class Staged {
 public:
  Staged(Queue& queue, const Operand& operand, std::byte* first) : layout_(operand.layout) {
    layout_.offset = 0;
    for (int axis = 0; axis < layout_.rank(); ++axis)
      layout_.offset -= std::min<int64_t>(0, (layout_.shape[axis] - 1) * layout_.strides[axis]);
    span_ = Tensor({operand.dtype, {layout_.end()}});
    start_ = first - layout_.offset * size_of(operand.dtype);
    if (span_.count() > 0) queue.download(span_.data(), start_, span_.bytes());
  }

  Tensor read() const { return gather(span_, layout_); }

  void write(Queue& queue, const Tensor& tensor) const {
    copy_strided(tensor.cast(span_.dtype()).data(), Layout::dense(layout_.shape), span_.data(), layout_,
                 size_of(span_.dtype()));
    if (span_.count() > 0) queue.upload(start_, span_.data(), span_.bytes());
  }

  static Tensor gather(const Tensor& source, const Layout& layout) {
    if (layout.is_dense() && layout.count() == source.count()) return source.reshaped(layout.shape);
    Tensor dense({source.dtype(), layout.shape});
    copy_strided(source.data(), layout, dense.data(), Layout::dense(layout.shape), size_of(source.dtype()));
    return dense;
  }

 private:
  Layout layout_;
  Tensor span_;
  std::byte* start_ = nullptr;
};

class ReferenceKernel final : public Kernel {
 public:
  explicit ReferenceKernel(const Step& step) : step_(step) {
    for (const Operand& input : step.inputs) constants_.push_back(input.constant ? input.constant->tensor() : Tensor());
  }

  void run(Queue& queue, const Launch& launch) const override {
    std::vector<Tensor> inputs;
    for (size_t i = 0; i < step_.inputs.size(); ++i) {
      const Operand& input = step_.inputs[i];
      const Tensor stored =
          input.constant ? Staged::gather(constants_[i], input.layout) : Staged(queue, input, launch.inputs[i]).read();
      inputs.push_back(stored.cast(input.logical));
    }
    std::vector<Tensor> outputs;
    try {
      outputs = step_.op.evaluate(inputs);
    } catch (const Error& error) {
      if (step_.origins.empty()) throw;
      fail("node \"{}\": {}", step_.origins[0], error.what());
    }
    for (size_t i = 0; i < outputs.size(); ++i)
      Staged(queue, step_.outputs[i], launch.outputs[i]).write(queue, outputs[i]);
  }

 private:
  const Step& step_;
  std::vector<Tensor> constants_;
};

}  // namespace

Tactic reference_tactic(const Step& step) {
  return {.name = "reference", .packed_inputs = ~0U, .on_host = true, .prepare = [&step](WeightStore&) {
            return std::make_shared<const ReferenceKernel>(step);
          }};
}

}  // namespace planish
