#include "engine/input_shapes.h"

#include <algorithm>
#include <set>

#include "base/math.h"
#include "import/onnx/graph_error.h"

namespace planish {
namespace {

// Extents for the axes that are left open.
struct Guess {
  int64_t side = 0;    // Of an image.
  int64_t length = 0;  // Of anything else.
  int64_t channels = 3;
  std::string odd_symbol;  // Its axes have `odd_extent` instead.
  int64_t odd_extent = 0;
};

// The likeliest first.
std::vector<Guess> guesses_for(const onnx::Graph& graph, const std::set<std::string>& symbols) {
  constexpr int64_t kSides[] = {640,  224, 256, 320, 384, 416, 512, 300, 299, 227, 513, 608, 800, 1024,
                                1280, 128, 112, 96,  64,  32,  28,  16,  8,   4,   3,   2,   1};
  constexpr int64_t kLengths[] = {128, 512, 576, 16000, 1024, 768, 256, 384, 100, 80, 77, 3000, 48, 24,
                                  20,  12,  6,   5,     64,   32,  10,  16,  8,   4,  3,  2,    1};
  static_assert(std::size(kSides) == std::size(kLengths));
  constexpr size_t kMostSymbols = 6;
  constexpr size_t kMostWidths = 32;

  std::vector<Guess> guesses;
  for (const int64_t channels : {3, 1})
    for (size_t i = 0; i < std::size(kSides); ++i) guesses.push_back({kSides[i], kLengths[i], channels});
  // A decoder's mask is as long as its cache and its new tokens together.
  auto next = guesses.begin();
  if (symbols.size() <= kMostSymbols)
    for (const std::string& symbol : symbols)
      for (const int64_t extent : {256, 129}) next = guesses.insert(next + 1, {128, 128, 3, symbol, extent});
  // Some exports leave open even an axis that the weights fix.
  std::set<int64_t> widths;
  for (const auto& [name, weight] : graph.initializers)
    for (const int64_t extent : weight.type().shape)
      if (extent > 0 && widths.size() < kMostWidths && widths.insert(extent).second)
        guesses.push_back({kSides[1], extent, extent});
  // A transformer's table of positions fixes the picture's size: 37 patches of 14, or some number of 16.
  guesses.push_back({518, kLengths[0]});
  for (int64_t side = 16; side <= 1024; side += 16) guesses.push_back({side, kLengths[0]});
  return guesses;
}

}  // namespace

InputShapes::InputShapes(const onnx::Model& model, const Profile& profile) : model_(model) {
  std::set<std::string> batch_symbols;
  for (const onnx::ValueInfo& info : model.graph.inputs) {
    Input& input = inputs_.emplace_back(Input{info.name, info.dtype.value_or(DType::kFloat32)});
    if (!info.shape) continue;
    input.axes.emplace();
    for (const onnx::Dimension& dimension : *info.shape) {
      const int64_t extent = dimension.extent;
      input.axes->push_back(extent < 0 ? Axis{.symbol = dimension.symbol} : Axis{extent, extent, extent, "", true});
    }
    if (info.shape->size() > 1 && !info.shape->front().symbol.empty()) batch_symbols.insert(info.shape->front().symbol);
  }
  apply(profile.min, &Axis::min, "--min-shape");
  apply(profile.max, &Axis::max, "--max-shape");
  apply(profile.opt, &Axis::opt, "--shape");
  for (Input& input : inputs_) {
    for (size_t i = 0; input.axes && i < input.axes->size(); ++i) {
      Axis& axis = (*input.axes)[i];
      axis.batch = (i == 0 && input.axes->size() > 1) || batch_symbols.contains(axis.symbol);
    }
  }
}

void InputShapes::apply(const std::map<std::string, Shape>& shapes, int64_t Axis::*bound, std::string_view flag) {
  for (const auto& entry : shapes) {
    const Shape& shape = entry.second;
    const auto input =
        std::find_if(inputs_.begin(), inputs_.end(), [&](const Input& x) { return x.name == entry.first; });
    if (input == inputs_.end()) {
      std::string names;
      for (const Input& other : inputs_) names += fmt::format("{}\"{}\"", names.empty() ? "" : ", ", other.name);
      fail("{} names \"{}\", but the model's inputs are: {}", flag, entry.first, names);
    }
    element_count(shape);
    if (!input->axes) input->axes.emplace(shape.size());
    std::vector<Axis>& axes = *input->axes;
    bool fits = axes.size() == shape.size();
    for (size_t i = 0; fits && i < shape.size(); ++i) fits = shape[i] >= axes[i].min && shape[i] <= axes[i].max;
    if (!fits)
      fail("{} gives {} for input \"{}\", which takes {}", flag, to_string(shape), input->name, describe(*input));
    for (size_t i = 0; i < shape.size(); ++i) axes[i].*bound = shape[i];
  }
}

std::vector<InputShapes> InputShapes::of_profiles(const onnx::Model& model, const BuildOptions& options) {
  constexpr size_t kMostProfiles = 64;
  if (options.profiles.size() > kMostProfiles)
    fail("an engine takes at most {} profiles of shapes, not {}", kMostProfiles, options.profiles.size());
  std::vector<InputShapes> all;
  for (const Profile& profile : options.profiles.empty() ? std::vector<Profile>(1) : options.profiles)
    all.emplace_back(model, profile);
  return all;
}

bool InputShapes::dynamic() const {
  for (size_t i = 0; i < inputs_.size(); ++i)
    if (const Shape shape = declared(i); !inputs_[i].axes || std::count(shape.begin(), shape.end(), -1) > 0)
      return true;
  return false;
}

Shape InputShapes::declared(size_t input) const {
  Shape shape;
  for (const Axis& axis : inputs_[input].axes.value_or(std::vector<Axis>()))
    shape.push_back(axis.min == axis.max ? axis.min : -1);
  return shape;
}

std::string InputShapes::describe(const Input& input) {
  std::string text;
  for (const Axis& axis : input.axes.value_or(std::vector<Axis>())) {
    if (!text.empty()) text += ',';
    if (axis.min == axis.max) {
      text += std::to_string(axis.min);
    } else if (axis.min > 0 || axis.max < kMaxElements) {
      text += fmt::format("{}..{}", axis.min, axis.max < kMaxElements ? std::to_string(axis.max) : "");
    } else {
      text += axis.symbol.empty() ? "?" : axis.symbol;
    }
  }
  return fmt::format("{}[{}]", name_of(input.dtype), input.axes ? text : "...");
}

std::string InputShapes::describe(std::span<const TensorType> types) const {
  std::string text;
  for (size_t i = 0; i < types.size(); ++i)
    text += fmt::format("{}\"{}\" {}", i == 0 ? "" : ", ", inputs_[i].name, to_string(types[i].shape));
  return text;
}

void InputShapes::check(std::span<const TensorType> types) const {
  if (types.size() != inputs_.size()) fail("the model takes {} input(s), not {}", inputs_.size(), types.size());
  for (size_t i = 0; i < types.size(); ++i) {
    const Input& input = inputs_[i];
    const auto refuse = [&](std::string_view advice) {
      fail("input \"{}\" takes {}, but got {}: {}", input.name, describe(input), to_string(types[i]), advice);
    };
    if (types[i].dtype != input.dtype) refuse(fmt::format("convert it to {}", name_of(input.dtype)));
    if (!input.axes) continue;
    if (input.axes->size() != types[i].rank()) refuse(fmt::format("it needs {} axes", input.axes->size()));
    for (int k = 0; k < types[i].rank(); ++k) {
      const Axis& axis = (*input.axes)[k];
      if (types[i].shape[k] >= axis.min && types[i].shape[k] <= axis.max) continue;
      refuse(axis.declared
                 ? fmt::format("the model fixes axis {}; resize the input, or export the model with dynamic axes", k)
                 : "build again with a --min-shape and --max-shape that include it");
    }
  }
}

bool InputShapes::admits(std::span<const TensorType> types) const {
  const auto within = [](const Axis& axis, int64_t extent) { return extent >= axis.min && extent <= axis.max; };
  return std::equal(
      inputs_.begin(), inputs_.end(), types.begin(), types.end(), [&](const Input& input, const TensorType& type) {
        return !input.axes ||
               std::equal(input.axes->begin(), input.axes->end(), type.shape.begin(), type.shape.end(), within);
      });
}

std::vector<onnx::InputSpec> InputShapes::specs(std::span<const TensorType> types) const {
  std::vector<onnx::InputSpec> specs;
  for (size_t i = 0; i < types.size(); ++i)
    specs.push_back({types[i], inputs_[i].axes && declared(i) == types[i].shape});
  return specs;
}

onnx::Stage InputShapes::first_stage(std::span<const TensorType> types) const {
  return onnx::Lowering(model_, specs(types)).next();
}

onnx::Stage InputShapes::explaining(std::span<const TensorType> types,
                                    const std::function<onnx::Stage()>& lower) const {
  try {
    return lower();
  } catch (const Error& error) {
    const std::string advice = dynamic() ? suggest(types) : "";
    if (advice.empty()) throw;
    onnx::fail_reworded(error, fmt::format("{}\n  {}", error.what(), advice));
  }
}

bool InputShapes::is_valid(std::span<const TensorType> types) const {
  try {
    first_stage(types);
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::vector<TensorType> InputShapes::varied(std::span<const TensorType> types, const Choose& choose) const {
  std::vector<TensorType> result(types.begin(), types.end());
  for (size_t i = 0; i < result.size(); ++i) {
    if (!inputs_[i].axes) continue;
    for (size_t k = 0; k < result[i].shape.size(); ++k) {
      const Axis& axis = (*inputs_[i].axes)[k];
      result[i].shape[k] = std::clamp(choose(inputs_[i], k, result[i].shape[k]), axis.min, axis.max);
    }
  }
  return result;
}

// Lowering is cheap, so valid shapes are found by trying.
InputShapes::Search InputShapes::search() const {
  std::vector<TensorType> given;
  std::map<std::string, int64_t> symbols;  // As the profile has them on other inputs.
  std::set<std::string> open;
  std::set<std::string> lengths;  // Not the sides of an image, even on an input with as many axes.
  for (const Input& input : inputs_) {
    if (!input.axes) fail("input \"{0}\" declares no shape: give one, as in --shape {0}:1x3x640x640", input.name);
    TensorType& type = given.emplace_back(TensorType{input.dtype});
    for (const Axis& axis : *input.axes) {
      type.shape.push_back(axis.min == axis.max ? axis.min : axis.opt);
      if (axis.symbol.empty()) continue;
      if (axis.opt >= 0) symbols.emplace(axis.symbol, axis.opt);
      if (!axis.batch) open.insert(axis.symbol);
      if (input.axes->size() < 4) lengths.insert(axis.symbol);
    }
  }
  for (const Input& input : inputs_)  // A mask [batch,height,width] shares the sides of its image.
    if (const std::vector<Axis>& axes = *input.axes; axes.size() == 4 && axes[2].symbol != axes[3].symbol &&
                                                     lengths.contains(axes[2].symbol) &&
                                                     lengths.contains(axes[3].symbol))
      for (const Axis& axis : axes) lengths.erase(axis.symbol);

  std::vector<std::vector<TensorType>> tried;
  for (const Guess& guess : guesses_for(model_.graph, open)) {
    std::vector<TensorType> types = varied(given, [&](const Input& input, size_t k, int64_t extent) -> int64_t {
      const std::vector<Axis>& axes = *input.axes;
      if (extent >= 0) return extent;
      if (const auto found = symbols.find(axes[k].symbol); found != symbols.end()) return found->second;
      if (axes[k].batch) return 1;
      if (guess.odd_extent > 0 && axes[k].symbol == guess.odd_symbol) return guess.odd_extent;
      if (axes[k].symbol.empty() ? axes.size() < 4 : lengths.contains(axes[k].symbol)) return guess.length;
      if (k == 1 && axes.size() > 3 && !axes.back().declared) return guess.channels;
      return axes.size() > 4 ? std::min<int64_t>(guess.side, 64) : guess.side;
    });
    if (std::find(tried.begin(), tried.end(), types) != tried.end()) continue;
    if (types == given || is_valid(types)) return {types};
    tried.push_back(std::move(types));
  }
  return {tried[0], true};
}

std::vector<TensorType> InputShapes::typical() const {
  const Search found = search();
  try {
    if (found.failed) first_stage(found.types);
  } catch (const Error& error) {
    onnx::fail_reworded(
        error,
        fmt::format("{}\n  That is for {}, and no other shape tried works either: give a valid one with --shape.",
                    error.what(), describe(found.types)));
  }
  return found.types;
}

std::vector<std::vector<TensorType>> InputShapes::samples() const {
  const auto axis_of = [](const Input& input, size_t k) { return (*input.axes)[k]; };
  const auto other_batch = [&](const Input& input, size_t k, int64_t extent) {
    return !axis_of(input, k).batch ? extent : extent == 1 ? 2 : 1;
  };
  const Choose choices[] = {
      other_batch,
      [&](const Input& input, size_t k, int64_t extent) {
        return axis_of(input, k).batch ? other_batch(input, k, extent)
                                       : extent + (k + 1 == input.axes->size() ? 32 : 0);
      },
      [&](const Input& input, size_t k, int64_t extent) { return axis_of(input, k).batch ? extent : extent + 1; },
      [&](const Input& input, size_t k, int64_t extent) { return axis_of(input, k).min > 0 ? 0 : extent; },
      [&](const Input& input, size_t k, int64_t extent) {
        return axis_of(input, k).max < kMaxElements ? kMaxElements : extent;
      }};
  std::vector<std::vector<TensorType>> found = {typical()};
  for (const Choose& choose : choices) {
    std::vector<TensorType> types = varied(found[0], choose);
    if (std::find(found.begin(), found.end(), types) == found.end() && is_valid(types))
      found.push_back(std::move(types));
  }
  return found;
}

std::optional<std::vector<TensorType>> InputShapes::far_from(std::span<const TensorType> types) const {
  constexpr std::pair<double, int64_t> kChanges[] = {{2, 0},  {0.5, 0}, {1, 128}, {1, -128},
                                                     {1, 64}, {1, -64}, {1, 32},  {1, -32}};
  for (const std::pair<double, int64_t>& change : kChanges) {
    bool all_moved = true;
    std::vector<TensorType> far = varied(types, [&](const Input& input, size_t k, int64_t extent) {
      const Axis& axis = (*input.axes)[k];
      if (axis.batch || axis.min == axis.max) return extent;
      const int64_t other = static_cast<int64_t>(change.first * static_cast<double>(extent)) + change.second;
      all_moved = all_moved && other > 0 && std::clamp(other, axis.min, axis.max) != extent;
      return other;
    });
    if (all_moved && (std::equal(far.begin(), far.end(), types.begin(), types.end()) || is_valid(far))) return far;
  }
  return std::nullopt;
}

std::string InputShapes::suggest(std::span<const TensorType> types) const {
  constexpr int64_t kMostChannels = 4;
  // Strides of pyramids, then sizes of patches. With aligned corners, a size is a multiple plus 1.
  std::string lone;  // The right multiple is valid on both sides; another may be on one, by chance.
  for (const int64_t more : {0, 1}) {
    for (const int64_t multiple : {2, 4, 8, 16, 32, 64, 128, 256, 3, 5, 7, 10, 14}) {
      std::string text;
      for (const bool up : {false, true}) {
        const std::vector<TensorType> near = varied(types, [&](const Input& input, size_t k, int64_t extent) {
          if ((*input.axes)[k].batch || (input.axes->size() > 3 && extent <= kMostChannels)) return extent;
          const int64_t base = std::max<int64_t>(extent - more, 0);
          return more + (up ? round_up(base, multiple) : std::max<int64_t>(base / multiple, 1) * multiple);
        });
        const std::string words = describe(near);
        if (words == describe(types) || !is_valid(near)) continue;
        if (!text.empty() && text != words) return fmt::format("Valid shapes near these: {} or {}.", text, words);
        text = words;
      }
      if (lone.empty()) lone = text;
    }
  }
  if (!lone.empty()) return fmt::format("Valid shapes near these: {}.", lone);
  try {  // The export may have fixed a size that its inputs leave open.
    const std::vector<TensorType> usual = InputShapes(model_, {}).typical();
    return is_valid(usual) ? "No shapes near these are valid, but the model takes " + describe(usual) + "." : "";
  } catch (const Error&) {
    return {};
  }
}

void check_against(std::span<const InputShapes> profiles, std::span<const TensorType> types) {
  std::string reasons;
  for (const InputShapes& profile : profiles) {
    try {
      return profile.check(types);
    } catch (const Error& error) {
      if (profiles.size() == 1) throw;
      reasons += fmt::format("\n  {}", error.what());
    }
  }
  fail("the inputs suit none of the {} profiles:{}", profiles.size(), reasons);
}

}  // namespace planish
