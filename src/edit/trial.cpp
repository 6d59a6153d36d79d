#include "edit/trial.h"

#include <algorithm>

#include "base/generate.h"
#include "engine/input_shapes.h"
#include "import/onnx/reader.h"
#include "import/onnx/writer.h"

namespace planish::edit {
namespace {

int64_t largest_result(const planish::Graph& graph) {
  int64_t largest = 0;
  for (const planish::Node* node : graph.sorted_nodes())
    for (const planish::Value* result : node->outputs) largest = std::max(largest, result->count());
  return largest;
}

// The usual shapes, with a fraction of each extent that varies if the model takes that, as it runs much sooner.
// Attention over pixels needs a smaller fraction than most, or its scores take many GiB.
Profile small_shapes(const Model& model) {
  constexpr int64_t kFewElements = 1 << 24;
  const InputShapes shapes(model, {});
  if (!shapes.dynamic()) return {};
  const Types usual = shapes.samples()[0];
  // Only a run shows whether later segments take a shape, so that risk needs a reason.
  std::optional<int64_t> usual_largest;
  const auto must_shrink = [&] {
    if (!usual_largest) usual_largest = largest_result(shapes.first_stage(usual).graph);
    return *usual_largest > kFewElements;
  };
  Profile best;
  int64_t least = INT64_MAX;
  for (const int64_t divisor : {5, 4, 2, 10, 20, 40}) {
    Types types = usual;
    Profile profile;
    for (size_t i = 0; i < types.size(); ++i) {
      const Shape declared = shapes.declared(i);
      for (size_t axis = 0; axis < declared.size(); ++axis)
        if (int64_t& extent = types[i].shape[axis]; declared[axis] < 0 && extent % divisor == 0) extent /= divisor;
      profile.opt[model.graph.inputs[i].name] = types[i].shape;
    }
    if (types == usual) continue;
    try {
      const onnx::Stage stage = shapes.first_stage(types);
      if (const int64_t largest = largest_result(stage.graph); largest < least && (stage.last() || must_shrink())) {
        best = profile;
        least = largest;
      }
    } catch (const Error&) {
    }
    if (least <= kFewElements) break;
  }
  return best;
}

Blueprint runnable(const Model& model) {
  Blueprint blueprint{as_read(model), {.precision = Precision::kFp32}};
  onnx::require_supported(*blueprint.model);
  blueprint.options.profiles = {small_shapes(*blueprint.model)};
  return blueprint;
}

double tolerance_of(const Graph& graph) {
  constexpr double kFloat32 = 1e-3, kFloat16 = 2e-2;
  constexpr double kQuantised = 5e-2;  // One rounding that falls the other way moves a whole step.
  double most = kFloat32;
  for (const auto& [name, weight] : graph.initializers)
    if (is_float(weight.type().dtype) && size_of(weight.type().dtype) == 2) most = kFloat16;
  for (const Node& node : graph.nodes) {
    if (node.op_type.ends_with("QuantizeLinear")) return kQuantised;
    for (const Graph* inner : subgraphs_of(node)) most = std::max(most, tolerance_of(*inner));
  }
  return most;
}

}  // namespace

std::shared_ptr<const Model> as_read(const Model& model) {
  std::map<std::string, Constant> weights;
  const Bytes file(onnx::write_model(model, [&](const Constant& weight) -> std::optional<onnx::ExternalPlace> {
    if (weight.type().count() <= Constant::kEagerElements) return std::nullopt;
    return onnx::ExternalPlace{weights.emplace(weight.id().hex(), weight).first->first};
  }));
  std::map<std::string, Bytes> copies;
  return std::make_shared<const Model>(onnx::read_model(file, "the model", [&](const std::string& location) {
    if (!weights.contains(location))
      fail("a function keeps it in \"{}\". Save the model without convert_attribute, and edit that", location);
    if (!copies.contains(location)) {
      const Tensor tensor = weights.at(location).tensor();
      copies[location] = Bytes(std::string(reinterpret_cast<const char*>(tensor.data()), tensor.bytes()));
    }
    return copies[location];
  }));
}

Trial::Trial(const Model& model, int threads)
    : engine_(runnable(model), {.device = {Device::Kind::kCpu}, .threads = threads, .tune = false}) {}

std::vector<Types> Trial::samples() const {
  std::vector<Types> all = InputShapes(*engine_.blueprint().model, engine_.blueprint().options.profiles[0]).samples();
  const auto axes_changed = [&](const Types& types) {
    int count = 0;
    for (size_t i = 0; i < types.size(); ++i)
      for (int axis = 0; axis < types[i].rank(); ++axis) count += types[i].shape[axis] != all[0][i].shape[axis];
    return count;
  };
  if (all.size() == 1) return all;
  return {all[0], std::ranges::max(all, {}, axes_changed)};
}

std::vector<Tensor> Trial::inputs(const Types& types, uint32_t seed) {
  std::vector<Tensor> tensors;
  for (const TensorType& type : types) tensors.push_back(generate_input(type, seed * types.size() + tensors.size()));
  return tensors;
}

double Trial::tolerance() const { return tolerance_of(engine_.blueprint().model->graph); }

std::string difference(const Tensor& expected, const Tensor& found, double tolerance) {
  if (expected.type() != found.type())
    return fmt::format("is {}, not {}", to_string(found.type()), to_string(expected.type()));
  if (std::equal(found.data(), found.data() + found.bytes(), expected.data())) return "";
  const std::vector<double> a = expected.doubles(), b = found.doubles();
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (std::isfinite(a[i])) size += a[i] * a[i];
    if (a[i] != b[i] && !(std::isnan(a[i]) && std::isnan(b[i]))) error += (a[i] - b[i]) * (a[i] - b[i]);
  }
  if (error <= tolerance * tolerance * size) return "";
  return fmt::format("has a relative error of {:.2g}", std::sqrt(error / size));
}

void require_agreement(std::string_view advice, const std::function<std::string(uint32_t seed)>& differs) {
  constexpr uint32_t kSeeds = 3;
  std::string found;
  for (uint32_t seed = 0; seed < kSeeds; ++seed) {
    found = differs(seed);
    if (found.empty()) return;
  }
  fail("{}. {}", found, advice);
}

}  // namespace planish::edit
