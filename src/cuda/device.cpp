#include "cuda/device.h"

#include <algorithm>

#include "backend/step.h"
#include "base/error.h"
#include "base/math.h"
#include "cuda/stand_in.h"

namespace planish::cuda {
namespace {

// It needs no current context, and takes any address.
Status ask_buffer_id(const std::byte* address, uint64_t& id) {
  void* answer = &id;
  return driver().pointer_attributes.unchecked(1, &kBufferId, &answer, address);
}

}  // namespace

WatchedContext::WatchedContext(ContextHandle handle) : handle_(handle) {
  const ContextScope scope(*this);
  driver().allocate(&marker_, 1);
  check_status(ask_buffer_id(marker_, marker_id_), driver().pointer_attributes.name);
}

WatchedContext::~WatchedContext() {
  if (const ContextScope scope(*this, std::nothrow); scope.status() == 0) driver().free.unchecked(marker_);
}

Status WatchedContext::status() const {
  if (!marker_) return 0;
  uint64_t id = 0;
  const Status status = ask_buffer_id(marker_, id);
  return status == 0 && id != marker_id_ ? kContextIsDestroyed : status;
}

ContextScope::ContextScope(const WatchedContext& context, std::nothrow_t) : status_(context.status()) {
  ContextHandle current = nullptr;
  if (status_ != 0 || (driver().current_context.unchecked(&current) == 0 && current == context.handle())) return;
  status_ = driver().push_context.unchecked(context.handle());
  pushed_ = status_ == 0;
}

ContextScope::ContextScope(const WatchedContext& context) : ContextScope(context, std::nothrow) {
  if (status_ == kContextIsDestroyed)
    fail("the CUDA context that the engine was made in has been destroyed or reset: load the engine again");
  check_status(status_, driver().push_context.name);
}

ContextScope::~ContextScope() {
  ContextHandle popped = nullptr;
  if (pushed_) driver().pop_context.unchecked(&popped);
}

NamedGpu describe_gpu(int ordinal) {
  const Driver& api = driver();
  if (!api.problem.empty()) fail("cannot use cuda:{}: {}. Use the device \"cpu\" instead", ordinal, api.problem);
  if (ordinal < 0 || ordinal >= api.devices)
    fail("cannot use cuda:{}: this machine has {} GPU(s), numbered from 0", ordinal, api.devices);
  int device = 0;
  api.device_get(&device, ordinal);

  char name[256] = {};
  api.device_name(name, sizeof name - 1, device);
  const auto attribute = [&](DeviceAttribute which) {
    int value = 0;
    api.device_attribute(&value, which, device);
    return value;
  };
  Gpu gpu = {.capability = 10 * attribute(DeviceAttribute::kMajor) + attribute(DeviceAttribute::kMinor),
             .driver_version = api.version,
             .sms = attribute(DeviceAttribute::kMultiprocessors),
             .shared_bytes = attribute(DeviceAttribute::kSharedBytesPerCta)};
  apply_stand_in(gpu);
  return {gpu, name};
}

Device::Device(int ordinal) : identity_(describe_gpu(ordinal)) {
  const Driver& api = driver();
  int device = 0;
  api.device_get(&device, ordinal);

  int current_device = -1;
  ContextHandle context = nullptr;
  api.current_context(&context);
  if (context) api.context_device(&current_device);
  // Never released: it takes a few hundred milliseconds to make again for the next engine.
  if (current_device != device) api.retain_primary_context(&context, device);
  context_ = std::make_shared<WatchedContext>(context);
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
        (bytes >> 20) + 1, name(), available >> 20, total >> 20);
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

Owned<Event> Device::make_event(unsigned flags) const {
  const ContextScope scope = enter();
  Event event = nullptr;
  driver().create_event(&event, flags);
  return own(event, driver().destroy_event);
}

}  // namespace planish::cuda
