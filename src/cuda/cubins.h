// The kernels for one kind of GPU, compiled once for each source. It needs no GPU.
#pragma once

#include <mutex>

#include "backend/target.h"
#include "base/hash.h"
#include "cuda/nvrtc.h"

namespace planish::cuda {

class Compiler;

// Thread-safe. See Target for the members that it shares.
class Cubins {
 public:
  // Unless `may_compile`, a source that the cache folder lacks too is an UntunedError.
  explicit Cubins(const Gpu& gpu, bool may_compile = true);

  // A source that NVRTC fails on stays uncompiled, and binary() says why. Only if none at all compiles does this fail.
  void compile(std::span<const std::string> sources);
  bool is_compiled(const std::string& source) const;
  int64_t compilations() const;
  int compiler_major() const;
  Binaries binaries(std::span<const std::string> sources) const;
  void add_binaries(const Binaries& binaries);

  // Of a source whose compilation has been tried.
  Bytes binary(const std::string& source) const;
  std::string key_of(const std::string& source) const { return setting_.with(source).hex(); }

 private:
  void compile(Compiler& compiler, const std::string& source);
  void require_cached(std::span<const std::string> sources);
  std::string entry_of(const std::string& source) const;  // In the cache folder.

  const Gpu gpu_;
  const bool may_compile_;
  Digest setting_;  // Of the options and the embedded files.

  std::mutex compiler_mutex_;  // Held through a whole compile(), so that two threads never compile one source.
  std::optional<Nvrtc> nvrtc_;

  mutable std::mutex mutex_;
  Binaries binaries_;
  std::map<std::string, std::string> failures_;  // By key.
  int64_t compilations_ = 0;
  int compiler_major_ = 0;
};

}  // namespace planish::cuda
