#include "cuda/programs.h"

namespace planish::cuda {

Program Programs::load(const std::string& source) {
  const std::string key = key_of(source);
  const std::lock_guard lock(loading_mutex_);
  Program& program = loaded_[key];
  if (program) return program;
  const Bytes cubin = binary(source);

  const ContextScope scope = device_.enter();
  ModuleHandle handle = nullptr;
  driver().load_module(&handle, cubin.lease(alignof(uint64_t)).get());
  const Owned<ModuleHandle> owner = device_.own(handle, driver().unload_module);
  Function function = nullptr;
  driver().module_function(&function, handle, "planish_kernel");
  // No kernel has static shared memory, so each may ask for all there is.
  driver().set_function_attribute(function, kMaxDynamicSharedBytes, device_.gpu().shared_bytes);
  return program = Program(owner, function);
}

}  // namespace planish::cuda
