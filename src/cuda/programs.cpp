#include "cuda/programs.h"

#include <algorithm>

#include "backend/cache_folder.h"
#include "base/log.h"
#include "base/thread_pool.h"
#include "cuda/compiler.h"

namespace planish::cuda {

Programs::Programs(Device device) : device_(std::move(device)) {
  for (const std::string& option : compiler_options(device_.gpu())) setting_ = setting_.with(option);
  for (const KernelFile& file : kernel_files()) setting_ = setting_.with(file.name).with(file.text);
}

void Programs::compile(std::span<const std::string> sources) {
  const std::lock_guard compiling(compiler_mutex_);
  std::vector<std::string> missing;
  for (const std::string& source : sources)
    if (!is_compiled(source) && !failures_.contains(key_of(source))) missing.push_back(source);
  std::sort(missing.begin(), missing.end());
  missing.erase(std::unique(missing.begin(), missing.end()), missing.end());
  if (missing.empty()) return;

  if (!nvrtc_) nvrtc_.emplace(device_.gpu());
  const auto count = static_cast<int64_t>(missing.size());
  ThreadPool pool(static_cast<int>(std::min<int64_t>(available_cores(), count)));
  std::vector<Compiler> compilers;
  while (std::ssize(compilers) < pool.threads()) compilers.emplace_back(*nvrtc_, device_.gpu());
  std::mutex progress_mutex;
  size_t done = 0;
  pool.for_each(count, [&](int64_t i, int thread) {
    compile(compilers[thread], missing[i]);
    const std::lock_guard lock(progress_mutex);
    progress("compiling kernels", ++done, missing.size());
  });
  if (const std::lock_guard lock(mutex_); binaries_.empty() && count > 1) fail("{}", failures_.begin()->second);
}

void Programs::compile(Compiler& compiler, const std::string& source) {
  const std::string key = key_of(source);
  const std::string entry = fmt::format("kernels/nvrtc-{}/{}", nvrtc_->version(), key);
  try {
    std::optional<Bytes> binary = read_cache_entry(entry);
    if (!binary) {
      binary = Bytes(compiler.compile(source));
      write_cache_entry(entry, binary->text());
    }
    const std::lock_guard lock(mutex_);
    binaries_.emplace(key, *binary);
    ++compilations_;
  } catch (const Error& error) {
    const std::lock_guard lock(mutex_);
    failures_[key] = error.what();
  }
}

bool Programs::is_compiled(const std::string& source) const {
  const std::lock_guard lock(mutex_);
  return source.empty() || binaries_.contains(key_of(source));
}

int64_t Programs::compilations() const {
  const std::lock_guard lock(mutex_);
  return compilations_;
}

Binaries Programs::binaries(std::span<const std::string> sources) const {
  const std::lock_guard lock(mutex_);
  Binaries found;
  for (const std::string& source : sources)
    if (const auto binary = binaries_.find(key_of(source)); binary != binaries_.end()) found.insert(*binary);
  return found;
}

void Programs::add_binaries(const Binaries& binaries) {
  const std::lock_guard lock(mutex_);
  binaries_.insert(binaries.begin(), binaries.end());
}

Program Programs::load(const std::string& source) {
  const std::string key = key_of(source);
  const std::lock_guard lock(mutex_);
  Program& program = loaded_[key];
  if (program) return program;
  if (const auto failure = failures_.find(key); failure != failures_.end()) fail("{}", failure->second);
  const auto binary = binaries_.find(key);
  PLANISH_ASSERT(binary != binaries_.end());

  const ContextScope scope = device_.enter();
  ModuleHandle handle = nullptr;
  driver().load_module(&handle, binary->second.lease(alignof(uint64_t)).get());
  const Owned<ModuleHandle> owner = device_.own(handle, driver().unload_module);
  Function function = nullptr;
  driver().module_function(&function, handle, "planish_kernel");
  // No kernel has static shared memory, so each may ask for all there is.
  driver().set_function_attribute(function, kMaxDynamicSharedBytes, device_.gpu().shared_bytes);
  return program = Program(owner, function);
}

}  // namespace planish::cuda
