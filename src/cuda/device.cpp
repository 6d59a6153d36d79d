#include "cuda/device.h"

#include <algorithm>
#include <cstdlib>

#include "backend/step.h"
#include "base/error.h"
#include "base/math.h"

namespace planish::cuda {
namespace {

// So that one GPU can run, check and time the kernels of older ones, within their limits.
void stand_in_for(std::string_view kind, Gpu& gpu) {
  constexpr std::pair<int, int> kSharedKib[] = {{70, 96}, {75, 64}, {80, 163}, {86, 99}};
  for (const auto& [capability, kib] : kSharedKib) {
    if (kind != "sm_" + std::to_string(capability) || capability > gpu.capability) continue;
    gpu.capability = capability;
    gpu.shared_bytes = std::min(gpu.shared_bytes, kib * 1024);
    return;
  }
  fail("PLANISH_CUDA_AS is \"{}\": it must be sm_70, sm_75, sm_80 or sm_86, and no newer than this GPU ({})", kind,
       gpu.architecture());
}

}  // namespace

// Deleters use it too, so it never throws: if it fails, so does the call that it was made for.
ContextScope::ContextScope(ContextHandle context) {
  ContextHandle current = nullptr;
  driver().current_context.unchecked(&current);
  pushed_ = current != context && driver().push_context.unchecked(context) == 0;
}

ContextScope::~ContextScope() {
  ContextHandle popped = nullptr;
  if (pushed_) driver().pop_context.unchecked(&popped);
}

Device::Device(int ordinal) {
  const Driver& api = driver();
  if (!api.problem.empty()) fail("cannot use cuda:{}: {}. Use the device \"cpu\" instead", ordinal, api.problem);
  if (ordinal < 0 || ordinal >= api.devices)
    fail("cannot use cuda:{}: this machine has {} GPU(s), numbered from 0", ordinal, api.devices);
  int device = 0;
  api.device_get(&device, ordinal);

  int current_device = -1;
  api.current_context(&context_);
  if (context_) api.context_device(&current_device);
  // Never released: it takes a few hundred milliseconds to make again for the next engine.
  if (current_device != device) api.retain_primary_context(&context_, device);

  char name[256] = {};
  api.device_name(name, sizeof name - 1, device);
  name_ = name;
  const auto attribute = [&](DeviceAttribute which) {
    int value = 0;
    api.device_attribute(&value, which, device);
    return value;
  };
  gpu_ = {.capability = 10 * attribute(DeviceAttribute::kMajor) + attribute(DeviceAttribute::kMinor),
          .driver_version = api.version,
          .sms = attribute(DeviceAttribute::kMultiprocessors),
          .shared_bytes = attribute(DeviceAttribute::kSharedBytesPerCta)};
  if (const char* kind = std::getenv("PLANISH_CUDA_AS"); kind && *kind) stand_in_for(kind, gpu_);
}

Memory Device::allocate(int64_t bytes) const {
  const ContextScope scope = enter();
  std::byte* address = nullptr;
  // A kernel may load the whole of the aligned vector that holds the last element, and discard the rest.
  const Status status = driver().allocate.unchecked(&address, round_up(std::max<int64_t>(bytes, 1), kBufferAlignment));
  if (status == kOutOfMemory) {
    size_t available = 0;
    size_t total = 0;
    driver().memory_info(&available, &total);
    fail(
        "the GPU is out of memory: {} MiB more are needed, and the {} has {} of its {} MiB free. Use a smaller batch "
        "or a narrower precision, or stop other programs that use it",
        (bytes >> 20) + 1, name_, available >> 20, total >> 20);
  }
  check_status(status, driver().allocate.name);
  return own(address, driver().free);
}

Owned<Stream> Device::make_stream() const {
  const ContextScope scope = enter();
  Stream stream = nullptr;
  driver().create_stream(&stream, kNonBlockingStream);
  return own(stream, driver().destroy_stream);
}

Owned<Event> Device::make_event() const {
  const ContextScope scope = enter();
  Event event = nullptr;
  driver().create_event(&event, 0);
  return own(event, driver().destroy_event);
}

}  // namespace planish::cuda
