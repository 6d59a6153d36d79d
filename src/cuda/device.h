// One GPU, and the CUDA context in which a target works on it.
#pragma once

#include <new>

#include "backend/queue.h"
#include "cuda/driver.h"
#include "cuda/gpu.h"

namespace planish::cuda {

// Owns a handle of the driver's, and releases it in its context.
template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

// A context that its owner may destroy or reset at any time, after which the driver crashes on any of its handles.
// Addresses can still be asked about, so a small allocation tells whether it is there.
class WatchedContext {
 public:
  explicit WatchedContext(ContextHandle handle);
  WatchedContext(const WatchedContext&) = delete;
  WatchedContext& operator=(const WatchedContext&) = delete;
  ~WatchedContext();

  ContextHandle handle() const { return handle_; }
  Status status() const;

 private:
  ContextHandle handle_;
  std::byte* marker_ = nullptr;
  uint64_t marker_id_ = 0;  // No other allocation ever has it, even at the same address.
};

// Makes a context current on this thread for a while.
class ContextScope {
 public:
  explicit ContextScope(const WatchedContext& context);  // Fails if it cannot.
  ContextScope(const WatchedContext& context, std::nothrow_t);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

  Status status() const { return status_; }  // Not 0 if the context is gone, and with it all of its handles.

 private:
  Status status_ = 0;
  bool pushed_ = false;
};

// Makes no context. Fails, saying what is missing, where there is no such GPU.
NamedGpu describe_gpu(int ordinal);

class Device {
 public:
  // Takes the calling thread's current context if it is on that GPU, else the GPU's primary context.
  explicit Device(int ordinal);

  const Gpu& gpu() const { return identity_.gpu; }
  const std::string& name() const { return identity_.name; }
  // Every driver call is made inside one of these.
  ContextScope enter() const { return ContextScope(*context_); }

  Memory allocate(int64_t bytes) const;
  Owned<Stream> make_stream() const;
  Owned<Event> make_event(unsigned flags = 0) const;

  template <class T>
  Owned<T*> own(T* handle, const Entry<T*>& release) const {
    return {handle, [context = context_, release = release.unchecked](T* owned) {
              if (const ContextScope scope(*context, std::nothrow); scope.status() == 0) release(owned);
            }};
  }

 private:
  std::shared_ptr<const WatchedContext> context_;
  NamedGpu identity_;
};

}  // namespace planish::cuda
