// Another program, which does not outlive this process, however that ends.
#pragma once

#include <string>
#include <vector>

#include "base/descriptor.h"

namespace planish {

class ChildProcess {
 public:
  enum class Group { kOurs, kItsOwn };  // A terminal's Ctrl-C reaches only the first.

  // The program is looked for on the PATH. Its descriptor i is our `descriptors[i]`, or /dev/null if that is not open.
  // Throws std::system_error.
  ChildProcess(std::vector<std::string> arguments, const std::vector<int>& descriptors, Group group = Group::kOurs);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();  // Kills it, unless it has been waited for.

  int wait();  // Returns the status, as waitpid() has it.

 private:
  Descriptor lifeline_;
  pid_t id_ = 0;
  int status_ = 0;
};

}  // namespace planish
