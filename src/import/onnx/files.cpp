// The files that make up a model on disk.
#include <filesystem>

#include "import/onnx/reader.h"

namespace planish::onnx {
namespace {

namespace fs = std::filesystem;

// With links followed, as far as the path exists.
fs::path resolved(const fs::path& path) {
  std::error_code error;
  fs::path result = fs::weakly_canonical(fs::absolute(path), error);
  if (error) fail("cannot read {}: {}", path.string(), error.message());
  return result;
}

bool lies_in(const fs::path& file, const fs::path& folder) {
  const fs::path relative = file.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

}  // namespace

ExternalData files_beside(const std::string& path) {
  return [path, mapped = std::map<std::string, Bytes>()](const std::string& location) mutable {
    if (const auto known = mapped.find(location); known != mapped.end()) return known->second;
    const fs::path folder = resolved(fs::absolute(path).parent_path());
    const fs::path file = resolved(folder / location);
    // Download caches make both the model and its data links into one other folder.
    if (location.find('\0') != std::string::npos ||
        (!lies_in(file, folder) && file.parent_path() != resolved(path).parent_path()))
      fail("its data file \"{}\" lies outside the model's folder: save the model with its data beside it", location);
    try {
      return mapped[location] = Bytes::map_file(file);
    } catch (const Error& error) {
      fail("{}. The model's weights are in \"{}\", which must be copied along with it", error.what(), location);
    }
  };
}

Bytes map_model_file(const std::string& path) {
  if (std::error_code ignored; fs::exists(fs::path(path) / "saved_model.pb", ignored))
    fail(
        "{} is a TensorFlow SavedModel, not an ONNX model. Convert it with:\n"
        "  python -m tf2onnx.convert --saved-model FOLDER --output model.onnx",
        path);
  return Bytes::map_file(path);
}

}  // namespace planish::onnx
