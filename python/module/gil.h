// Lets go of the GIL, or takes it, for a scope.
#pragma once

#include <Python.h>
#include <unistd.h>

namespace planish::python {

// Before 3.14, a Python that is exiting unwinds any daemon thread that asks for the GIL. Through a destructor or our C
// API that would abort the process, so the thread sleeps for good instead, as it does from 3.14 on.
template <class Take>
auto take_gil(const Take& take) noexcept {
  try {
    return take();
  } catch (...) {
    while (true) pause();
  }
}

class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() {
    take_gil([&] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

class WithGil {
 public:
  WithGil() = default;
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_ = take_gil(PyGILState_Ensure);
};

}  // namespace planish::python
