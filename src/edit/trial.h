// Running a model on made-up inputs, on the CPU, to see what an edit did.
#pragma once

#include "edit/graphs.h"
#include "engine/context.h"

namespace planish::edit {

using Types = std::vector<TensorType>;

// As a reader of its file would have it, with the functions expanded.
std::shared_ptr<const Model> as_read(const Model& model);

class Trial {
 public:
  Trial(const Model& model, int threads);  // Fails if Planish cannot run the model.

  // Valid input types: small ones and, if any extents vary, those that differ from them on the most axes.
  std::vector<Types> samples() const;
  std::vector<Tensor> run(Tensors inputs) { return context_.run(inputs); }
  static std::vector<Tensor> inputs(const Types& types, uint32_t seed);

  // The relative error within which two forms of this model agree.
  double tolerance() const;

 private:
  Engine engine_;
  Context context_{engine_};
};

// How two values of an output differ, or nothing if they agree.
std::string difference(const Tensor& expected, const Tensor& found, double tolerance);

// Calls `differs` with one seed after another while it returns a difference, and fails with the last. Rounding can
// swap two boxes of nearly one score, but not with every seed.
void require_agreement(std::string_view advice, const std::function<std::string(uint32_t seed)>& differs);

}  // namespace planish::edit
