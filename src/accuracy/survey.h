// Looks at a model's inner tensors while it runs on sample data, in fp32 on the CPU.
#pragma once

#include "import/onnx/model.h"
#include "ir/graph.h"

namespace planish::accuracy {

// Gives one set of inputs, in declared order. They are loaded one at a time, as there may be thousands.
using Sample = std::function<std::vector<Tensor>()>;

struct Watch {
  Value* value;
  std::function<void(const Tensor&)> see;
};

// `choose` gets each optimised graph. `stage` names the work, for the progress bar.
void survey(const onnx::Model& model, std::span<const Sample> samples, int threads, std::string_view stage,
            const std::function<std::vector<Watch>(const Graph&)>& choose);

}  // namespace planish::accuracy
