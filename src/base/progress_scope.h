// Progress for one caller, where several threads build at once.
#pragma once

#include "base/log.h"

namespace planish {

// While this lasts, the progress that this thread reports goes to `listener.progress`, and not to the process's.
class ProgressScope {
 public:
  explicit ProgressScope(const Listener& listener);
  ProgressScope(const ProgressScope&) = delete;
  ProgressScope& operator=(const ProgressScope&) = delete;
  ~ProgressScope();

 private:
  const Listener* outer_;
};

}  // namespace planish
