#include "flags/samples.h"

#include <algorithm>
#include <filesystem>

#include "base/npy.h"
#include "base/npz.h"
#include "base/text_file.h"
#include "flags/model.h"
#include "import/onnx/graph_error.h"
#include "ir/layout.h"
#include "stream/sources.h"
#include "vision/network_inputs.h"

namespace planish::cli {
namespace {

bool is_npz(const std::string& path) { return lower_case(path).ends_with(".npz"); }
bool is_tensor_file(const std::string& path) { return is_npz(path) || lower_case(path).ends_with(".npy"); }

std::vector<std::string> tensor_files_in(const std::string& folder) {
  std::vector<std::string> files;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error))
    if (is_tensor_file(entry.path()) && !entry.path().filename().string().starts_with('.'))
      files.push_back(entry.path());
  std::ranges::sort(files);
  return files;
}

// Adds a tensor to those of its input, cut into batches if that is fixed.
void add_batches(const onnx::ValueInfo& input, const Tensor& tensor, const std::string& file,
                 std::vector<Tensor>& batches) {
  TensorType type = tensor.type();
  const int64_t batch = input.shape && !input.shape->empty() ? input.shape->front().extent : -1;
  if (batch > 0 && tensor.count() > 0 && type.rank() == std::ssize(*input.shape) && type.shape[0] % batch == 0)
    type.shape[0] = batch;
  require_declared_type(input, type, file);
  if (type == tensor.type()) return batches.push_back(tensor);
  for (int64_t offset = 0; offset < tensor.bytes(); offset += type.bytes())
    std::copy_n(tensor.data() + offset, type.bytes(), batches.emplace_back(type).data());
}

std::vector<InputSet> stored_sets(const Blueprint& blueprint, std::span<const std::string> arguments) {
  const onnx::Model& model = *blueprint.model;
  std::vector<std::vector<Tensor>> given(model.graph.inputs.size());
  for (const std::string& argument : arguments) {
    if (!is_npz(argument)) {
      const auto [input, file] = split_input(model, argument);
      add_batches(model.graph.inputs[input], load_npy(file), file, given[input]);
      continue;
    }
    const std::map<std::string, Tensor> arrays = load_npz(argument);
    for (size_t i = 0; i < given.size(); ++i) {
      const onnx::ValueInfo& input = model.graph.inputs[i];
      const auto array = given.size() == 1 && arrays.size() == 1 ? arrays.begin() : arrays.find(input.name);
      if (array == arrays.end())
        fail("{} has no array \"{}\": name each as the model's input, with np.savez(file, **inputs)", argument,
             input.name);
      add_batches(input, array->second, argument, given[i]);
    }
  }
  std::vector<InputSet> sets = sets_of(model, given, "--calib");
  for (const InputSet& set : sets) check_set(blueprint, set);
  return sets;
}

std::shared_ptr<const vision::Recipe> recipe_for_pictures(const Blueprint& blueprint,
                                                          const vision::DetectOptions& options) {
  try {
    return std::make_shared<const vision::Recipe>(blueprint, options);
  } catch (const onnx::GraphError&) {
    throw;
  } catch (const Error& error) {
    fail(
        "{}\nPictures get the pre-processing of a head's family. If the model is of none, save its inputs as your "
        "program prepares them, in .npy or .npz files, and give those",
        error.what());
  }
}

}  // namespace

void Samples::add(std::string name, InputSet set) {
  names.push_back(std::move(name));
  sets.emplace_back([set = std::move(set)] { return set; });
}

bool names_tensors(const std::string& argument) {
  return is_tensor_file(argument) || !tensor_files_in(argument).empty();
}

Samples tensor_samples(const Blueprint& blueprint, std::span<const std::string> arguments) {
  Samples samples;
  for (InputSet& set : load_checked_sets(blueprint, arguments))
    samples.add(fmt::format("set {} of the inputs", samples.names.size() + 1), std::move(set));
  return samples;
}

Samples stored_samples(const Blueprint& blueprint, std::span<const std::string> arguments) {
  Samples samples;
  // A file of one sample is read again when its turn comes, as a folder of them may not fit in memory.
  const auto add = [&](const std::vector<std::string>& files) {
    std::vector<InputSet> sets = stored_sets(blueprint, files);
    for (InputSet& set : sets) samples.add(files[0], std::move(set));
    if (sets.size() == 1) samples.sets.back() = [blueprint, files] { return stored_sets(blueprint, files)[0]; };
  };
  std::vector<std::string> loose;
  for (const std::string& argument : arguments) {
    for (const std::string& file : tensor_files_in(argument)) {
      if (!is_npz(file) && blueprint.model->graph.inputs.size() > 1)
        fail(
            "{} is one array, and the model has several inputs. Save each sample with np.savez(file, **inputs), or "
            "give --calib NAME=FILE.npy for each input",
            file);
      add({file});
    }
    if (is_npz(argument)) {
      add({argument});
    } else if (is_tensor_file(argument)) {
      loose.push_back(argument);
    }
  }
  if (!loose.empty()) add(loose);
  return samples;
}

Samples picture_samples(const Blueprint& blueprint, std::span<const std::string> sources,
                        const vision::DetectOptions& options, size_t most) {
  const stream::Sources listed = stream::list_sources(sources, "");
  if (!listed.problems.empty()) fail("{}", listed.problems[0]);
  std::vector<stream::Source> pictures;
  for (const stream::Source& source : listed.all)
    if (source.kind == stream::Source::Kind::kPicture && pictures.size() < most) pictures.push_back(source);
  if (pictures.empty()) fail("there is no JPEG or PNG file among the samples");
  for (const stream::Source& source : pictures)
    if (std::error_code error; !std::filesystem::exists(source.location, error))
      fail("there is no file or folder \"{}\"", source.name);
  const std::shared_ptr<const vision::Recipe> recipe = recipe_for_pictures(blueprint, options);
  if (recipe->had_frames)
    fail("this engine takes frames: give them as .npy files, or use the model that it was built from");
  Samples samples;
  for (const stream::Source& source : pictures) {
    samples.names.push_back(source.name);
    samples.sets.emplace_back(
        [recipe, path = source.location] { return vision::network_inputs(*recipe, vision::load_image(path)); });
  }
  return samples;
}

}  // namespace planish::cli
