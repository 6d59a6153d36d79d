// Whatever may be given as a model: an ONNX file, an engine, a Darknet cfg, or an nvinfer config that names one.
#pragma once

#include "engine/blueprint.h"

namespace planish {

enum class ModelFile { kOnnxOrEngine, kDarknet, kNvinfer };

ModelFile kind_of_model_file(const std::string& path);  // By its contents.

// `weights` is for a Darknet cfg, and by default the file beside it. Errors name the file and the cause.
Blueprint load_model_file(const std::string& path, const std::string& weights = "");
// The files that a model which loads is made of: its own, and those of its weights and class names.
std::vector<std::string> files_of_model(const std::string& path, const std::string& weights);
// Fails if the output cannot be written, or is one of a model's files.
void require_writable(const std::string& output, std::span<const std::string> model_files);

}  // namespace planish
