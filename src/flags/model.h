// Opening MODEL as the flags of every command ask.
#pragma once

#include "engine/engine.h"
#include "engine/model_file.h"
#include "flags/grammar.h"

namespace planish::cli {

using Shapes = std::map<std::string, Shape>;

struct ConversionFlags {
  std::optional<DType> dtype;  // Unset: the input's own.
  std::vector<double> mean;
  std::vector<double> scale;
};

struct CommonFlags {
  std::string model;
  std::string weights;  // Of a Darknet cfg.
  bool json = false;
  std::optional<Precision> precision;
  std::vector<LayerPrecision> layer_precisions;
  std::optional<int64_t> workspace;
  // In both, an empty name stands for the model's only input. There is always a profile, though it may be empty.
  std::vector<Profile> profiles = {{}};
  std::map<std::string, ConversionFlags> conversions;
  std::map<std::string, DType> output_types;  // An empty name stands for every output.
  RuntimeOptions runtime;
};

void add_common_flags(Grammar& grammar, CommonFlags& flags);

// All that an Engine is made from.
struct OpenModel {
  Blueprint blueprint;
  RuntimeOptions runtime;
};

// Loads MODEL, refuses it if Planish lacks any of its ops, and applies the flags. An engine is not tuned again, unless
// the flags change the options that it was built with; a notice then says so.
OpenModel open_model(const CommonFlags& flags);
// The same, for a model that is already loaded.
OpenModel open_model(const CommonFlags& flags, Blueprint blueprint);

bool is_built_with(const Blueprint& blueprint, Precision precision);
// Fails if the path cannot be written, or is one of the model's files: before the long work, not after it.
void require_writable(const std::string& output, const CommonFlags& common);

// Lays the precision, shape and conversion flags over the blueprint, and returns whether that changed it.
bool apply_flags(const CommonFlags& flags, Blueprint& blueprint);

// Has a model that is not yet an engine tuned at this shape of one of its inputs, unless a flag gave one.
void tune_at(OpenModel& model, size_t input, const Shape& shape);

// The position of an input. Fails, listing the real names, if there is none; an empty name is the only input.
size_t input_named(const onnx::Model& model, const std::string& name);
// "float32[batch,3,?,?]", as the model declares it.
std::string declared_type(const onnx::ValueInfo& input);
// Fails, naming the input and `source`, if the type contradicts the model's declaration.
void require_declared_type(const onnx::ValueInfo& input, const TensorType& type, std::string_view source);

}  // namespace planish::cli
