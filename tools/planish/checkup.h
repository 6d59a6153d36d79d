// What this machine has of the things that Planish uses.
#pragma once

#include "accuracy/kernel_check.h"

namespace planish::cli {

struct Finding {
  enum class Status { kOk, kAbsent, kWrong };  // Absent: Planish works without it, though it then does less.

  std::string subject;  // "driver", "cuda:0" and so on.
  Status status = Status::kOk;
  std::string detail;
  std::string remedy;
  std::string kind;  // Of a device, like the next.
  std::vector<accuracy::KernelCheck> kernels;
};

std::vector<Finding> examine_machine();

}  // namespace planish::cli
