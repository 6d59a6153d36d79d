// What an engine file holds: the model, the options, and what was learnt on each target.
#pragma once

#include "backend/target.h"
#include "engine/container.h"
#include "engine/options.h"
#include "import/onnx/model.h"

namespace planish {

// Only ever a cache: whatever is missing or no longer applies is worked out again.
struct TargetRecord {
  std::string kind;                            // TargetTraits::kind.
  std::string name;                            // TargetTraits::name, of the machine that chose the tactics.
  std::map<std::string, std::string> tactics;  // The winner's name, by the hex digest of a step's signature.
  Binaries binaries;
  int cuda_major = 0;  // A driver must support this major version of CUDA to load them; 0 if there is no bound.
};

struct Blueprint {
  std::shared_ptr<const onnx::Model> model;
  BuildOptions options;
  std::vector<TargetRecord> targets;
  bool is_engine = false;  // Whether it was read from an engine file.
};

// Reads an engine or an ONNX model, whichever the contents are. Errors name the file and the cause.
Blueprint load_blueprint(const std::string& path);
// `name` stands for the file in errors. An ONNX model's external data lies beside `path`.
Blueprint load_blueprint(const Bytes& bytes, const std::string& name, const std::string& path = "");
// Writes an engine file, whole or not at all.
void save_blueprint(const Blueprint& blueprint, const std::string& path);
void write_blueprint(const Blueprint& blueprint, const ByteSink& sink);

}  // namespace planish
