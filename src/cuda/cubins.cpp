#include "cuda/cubins.h"

#include <algorithm>

#include "backend/cache_folder.h"
#include "base/log.h"
#include "base/thread_pool.h"
#include "cuda/compiler.h"

namespace planish::cuda {

Cubins::Cubins(const Gpu& gpu, bool may_compile) : gpu_(gpu), may_compile_(may_compile) {
  for (const std::string& option : compiler_options(gpu_)) setting_ = setting_.with(option);
  for (const KernelFile& file : kernel_files()) setting_ = setting_.with(file.name).with(file.text);
}

void Cubins::compile(std::span<const std::string> sources) {
  const std::lock_guard compiling(compiler_mutex_);
  std::vector<std::string> missing;
  for (const std::string& source : sources)
    if (!is_compiled(source) && !failures_.contains(key_of(source))) missing.push_back(source);
  std::sort(missing.begin(), missing.end());
  missing.erase(std::unique(missing.begin(), missing.end()), missing.end());
  if (missing.empty()) return;

  if (!may_compile_) require_cached(missing);
  if (!nvrtc_) nvrtc_.emplace(gpu_);
  const auto count = static_cast<int64_t>(missing.size());
  ThreadPool pool(static_cast<int>(std::min<int64_t>(available_cores(), count)));
  std::vector<Compiler> compilers;
  while (std::ssize(compilers) < pool.threads()) compilers.emplace_back(*nvrtc_, gpu_);
  std::mutex progress_mutex;
  size_t done = 0;
  pool.for_each(count, [&](int64_t i, int thread) {
    compile(compilers[thread], missing[i]);
    const std::lock_guard lock(progress_mutex);
    progress("compiling kernels", ++done, missing.size());
  });
  if (const std::lock_guard lock(mutex_); binaries_.empty() && count > 1) fail("{}", failures_.begin()->second);
}

// The cache folder files kernels under NVRTC's version, so without an NVRTC it offers none.
void Cubins::require_cached(std::span<const std::string> sources) {
  int64_t lacking = std::ssize(sources);
  try {
    if (!nvrtc_) nvrtc_.emplace(gpu_);
    for (const std::string& source : sources) lacking -= read_cache_entry(entry_of(source)).has_value() ? 1 : 0;
  } catch (const Error&) {
  }
  if (lacking > 0)
    throw UntunedError(fmt::format(
        "--require-tuned: {0} kernel(s) would have to be compiled for {1}. Use an engine that `planish build --target "
        "{1}` of this release made, with these flags and shapes",
        lacking, gpu_.kind()));
}

std::string Cubins::entry_of(const std::string& source) const {
  return fmt::format("kernels/nvrtc-{}/{}", nvrtc_->version(), key_of(source));
}

void Cubins::compile(Compiler& compiler, const std::string& source) {
  const std::string key = key_of(source);
  const std::string entry = entry_of(source);
  try {
    std::optional<Bytes> binary = read_cache_entry(entry);
    if (!binary) {
      binary = Bytes(compiler.compile(source));
      write_cache_entry(entry, binary->text());
    }
    const std::lock_guard lock(mutex_);
    binaries_.emplace(key, *binary);
    ++compilations_;
    compiler_major_ = nvrtc_->version() / 1000;
  } catch (const Error& error) {
    const std::lock_guard lock(mutex_);
    failures_[key] = error.what();
  }
}

bool Cubins::is_compiled(const std::string& source) const {
  const std::lock_guard lock(mutex_);
  return source.empty() || binaries_.contains(key_of(source));
}

int64_t Cubins::compilations() const {
  const std::lock_guard lock(mutex_);
  return compilations_;
}

int Cubins::compiler_major() const {
  const std::lock_guard lock(mutex_);
  return compiler_major_;
}

Binaries Cubins::binaries(std::span<const std::string> sources) const {
  const std::lock_guard lock(mutex_);
  Binaries found;
  for (const std::string& source : sources)
    if (const auto binary = binaries_.find(key_of(source)); binary != binaries_.end()) found.insert(*binary);
  return found;
}

void Cubins::add_binaries(const Binaries& binaries) {
  const std::lock_guard lock(mutex_);
  binaries_.insert(binaries.begin(), binaries.end());
}

Bytes Cubins::binary(const std::string& source) const {
  const std::string key = key_of(source);
  const std::lock_guard lock(mutex_);
  if (const auto failure = failures_.find(key); failure != failures_.end()) fail("{}", failure->second);
  const auto found = binaries_.find(key);
  PLANISH_ASSERT(found != binaries_.end());
  return found->second;
}

}  // namespace planish::cuda
