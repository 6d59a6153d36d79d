#include "planish/valid_sizes.h"

#include <algorithm>

#include "engine/input_shapes.h"

namespace planish::cli {
namespace {

constexpr int64_t kLargestStep = 128;
constexpr int64_t kLeastReach = 1024;  // A limit is looked for up to this, or kReach times the given extent.
constexpr int64_t kReach = 8;
// In steps. Strided networks round, so that a run of neighbours may work though the next do not.
constexpr int64_t kDistances[] = {1, 2, 3, 5, 9, 17, 33, 65};

class Prober {
 public:
  Prober(const InputShapes& shapes, std::span<const TensorType> valid) : shapes_(shapes), valid_(valid) {}

  int64_t extent_of(const ValidSizes& sizes) const { return valid_[sizes.axes[0].first].shape[sizes.axes[0].second]; }

  void probe(ValidSizes& sizes) const {
    const int64_t given = extent_of(sizes);
    sizes.most = sizes.least = given;
    sizes.step = step_towards(sizes, 1).value_or(0);
    if (sizes.step == 0) sizes.step = step_towards(sizes, -1).value_or(0);
    if (sizes.step == 0) {
      sizes.step = 1;
      return;
    }
    const int64_t reach = std::max(kReach * given, kLeastReach) / sizes.step;
    const int64_t above = steps_that_work(sizes, sizes.step, reach);
    sizes.least = given - sizes.step * steps_that_work(sizes, -sizes.step, (given - 1) / sizes.step);
    sizes.most = above == reach ? std::nullopt : std::optional(given + sizes.step * above);
  }

 private:
  std::vector<TensorType> moved(const ValidSizes& sizes, int64_t by) const {
    std::vector<TensorType> types(valid_.begin(), valid_.end());
    for (const auto& [input, axis] : sizes.axes) types[input].shape[axis] += by;
    return types;
  }
  bool is_allowed(const ValidSizes& sizes, int64_t by) const {
    return extent_of(sizes) + by > 0 && shapes_.admits(moved(sizes, by));
  }
  bool works(const ValidSizes& sizes, int64_t by) const {
    return is_allowed(sizes, by) && shapes_.is_valid(moved(sizes, by));
  }

  std::optional<int64_t> step_towards(const ValidSizes& sizes, int64_t sign) const {
    for (int64_t step = sign; std::abs(step) <= kLargestStep; step *= 2) {
      const auto passes = [&](int64_t distance) {
        return !is_allowed(sizes, step * distance) || works(sizes, step * distance);
      };
      if (is_allowed(sizes, step) && std::ranges::all_of(kDistances, passes)) return std::abs(step);
    }
    return std::nullopt;
  }

  // By bisection, from 0 to `most`.
  int64_t steps_that_work(const ValidSizes& sizes, int64_t step, int64_t most) const {
    int64_t good = 0;
    for (int64_t bad = most + 1, next = most; next > good; next = (good + bad) / 2)
      (works(sizes, step * next) ? good : bad) = next;
    return good;
  }

  const InputShapes& shapes_;
  const std::span<const TensorType> valid_;
};

}  // namespace

std::vector<ValidSizes> find_valid_sizes(const Blueprint& blueprint, std::span<const TensorType> valid) {
  const InputShapes shapes = InputShapes::of_profiles(*blueprint.model, blueprint.options)[0];
  const Prober prober(shapes, valid);
  std::vector<ValidSizes> groups;
  for (size_t input = 0; input < valid.size(); ++input) {
    const Shape declared = shapes.declared(input);
    const std::optional<std::vector<onnx::Dimension>>& axes = blueprint.model->graph.inputs[input].shape;
    for (size_t axis = 0; axis < declared.size(); ++axis) {
      if (declared[axis] >= 0) continue;
      const std::string name = !axes || (*axes)[axis].symbol == "?" ? "" : (*axes)[axis].symbol;
      const auto same = std::ranges::find_if(groups, [&](const ValidSizes& group) {
        return !name.empty() && group.name == name && prober.extent_of(group) == valid[input].shape[axis];
      });
      (same == groups.end() ? groups.emplace_back(ValidSizes{name}) : *same).axes.emplace_back(input, axis);
    }
  }

  // Axes that cannot change alone, and are equal, may be tied: a square picture, or two inputs of one length.
  std::vector<ValidSizes> found;
  std::map<int64_t, std::vector<ValidSizes>> stuck;
  for (ValidSizes& group : groups) {
    prober.probe(group);
    (group.most == group.least ? stuck[group.least] : found).push_back(group);
  }
  for (auto& [extent, alike] : stuck) {
    ValidSizes tied{.least = extent, .most = extent};
    for (const ValidSizes& group : alike) {
      if (!group.name.empty()) tied.name += (tied.name.empty() ? "" : " = ") + group.name;
      tied.axes.insert(tied.axes.end(), group.axes.begin(), group.axes.end());
    }
    if (alike.size() > 1) prober.probe(tied);
    if (tied.most != tied.least) alike = {tied};
    found.insert(found.end(), alike.begin(), alike.end());
  }
  std::ranges::sort(found, {}, &ValidSizes::axes);
  return found;
}

}  // namespace planish::cli
