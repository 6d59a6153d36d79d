// Which shapes a model's inputs may have, and finding ones that work.
#pragma once

#include <functional>

#include "engine/options.h"
#include "import/onnx/lower.h"

namespace planish {

class InputShapes {
 public:
  // Fails if the profile does not suit the model, which must outlive this.
  InputShapes(const onnx::Model& model, const Profile& profile);
  // One for each profile, and one where there is none.
  static std::vector<InputShapes> of_profiles(const onnx::Model& model, const BuildOptions& options);

  bool dynamic() const;
  // As declared, with the extents that the profile pins. Empty where even the rank is unknown.
  Shape declared(size_t input) const;
  // Fails, naming the input, if a type is not the declared one or lies outside the profile.
  void check(std::span<const TensorType> types) const;
  bool admits(std::span<const TensorType> types) const;  // Whether the extents lie within the bounds.
  std::vector<onnx::InputSpec> specs(std::span<const TensorType> types) const;

  // The profile's shapes, with plausible extents for the rest. They are valid if any that it tries are.
  std::vector<TensorType> likeliest() const { return search().types; }
  bool is_valid(std::span<const TensorType> types) const;
  // The shapes to tune at: the likeliest. Then valid ones that differ from those as users' will: another batch, another
  // size, the profile's bounds. Fails if none are valid.
  std::vector<std::vector<TensorType>> samples() const;
  // Valid shapes in which every extent but the batch is far from these, if there are any.
  std::optional<std::vector<TensorType>> far_from(std::span<const TensorType> types) const;
  // Returns lower(). If that fails, the error also names valid shapes near `types`.
  onnx::Stage explaining(std::span<const TensorType> types, const std::function<onnx::Stage()>& lower) const;
  onnx::Stage first_stage(std::span<const TensorType> types) const;

 private:
  struct Axis {
    int64_t min = 0;
    int64_t max = kMaxElements;
    int64_t opt = -1;
    std::string symbol;
    bool declared = false;  // The model fixes it.
    bool batch = false;
  };
  struct Input {
    std::string name;
    DType dtype;
    std::optional<std::vector<Axis>> axes;
  };
  struct Search {
    std::vector<TensorType> types;
    bool failed = false;
  };
  using Choose = std::function<int64_t(const Input& input, size_t axis, int64_t extent)>;

  void apply(const std::map<std::string, Shape>& shapes, int64_t Axis::*bound, std::string_view flag);
  // With each extent that may vary chosen anew, within its bounds.
  std::vector<TensorType> varied(std::span<const TensorType> types, const Choose& choose) const;
  Search search() const;
  std::vector<TensorType> typical() const;
  std::string suggest(std::span<const TensorType> types) const;
  std::string describe(std::span<const TensorType> types) const;
  static std::string describe(const Input& input);

  const onnx::Model& model_;
  std::vector<Input> inputs_;
};

// Fails, with each profile's reason, unless the types suit one of them.
void check_against(std::span<const InputShapes> profiles, std::span<const TensorType> types);

}  // namespace planish
