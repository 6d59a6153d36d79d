// The kernels of one target: compiled once for each source, and loaded when first needed.
#pragma once

#include <mutex>

#include "backend/target.h"
#include "base/hash.h"
#include "cuda/device.h"
#include "cuda/nvrtc.h"

namespace planish::cuda {

class Compiler;

// Keeps its module loaded.
using Program = Owned<Function>;

// Thread-safe. See Target for the members that it shares.
class Programs {
 public:
  explicit Programs(Device device);

  // A source that NVRTC fails on stays uncompiled, and load() says why. Only if none at all compiles does this fail.
  void compile(std::span<const std::string> sources);
  bool is_compiled(const std::string& source) const;
  int64_t compilations() const;
  Binaries binaries(std::span<const std::string> sources) const;
  void add_binaries(const Binaries& binaries);

  // The one kernel of a source that has been compiled.
  Program load(const std::string& source);

 private:
  void compile(Compiler& compiler, const std::string& source);
  std::string key_of(const std::string& source) const { return setting_.with(source).hex(); }

  const Device device_;
  Digest setting_;  // Of the options and the embedded files.

  std::mutex compiler_mutex_;  // Held through a whole compile(), so that two threads never compile one source.
  std::optional<Nvrtc> nvrtc_;

  mutable std::mutex mutex_;
  Binaries binaries_;
  std::map<std::string, std::string> failures_;  // By key.
  std::map<std::string, Program> loaded_;
  int64_t compilations_ = 0;
};

}  // namespace planish::cuda
