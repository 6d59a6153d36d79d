// Running another program to its end.
#pragma once

#include <string>
#include <vector>

#include "base/error.h"

namespace planish::view {

struct MissingProgram : Error {
  using Error::Error;
};

// Returns its standard output. Fails with what it said if it fails, and naming `package` if it is not there.
std::string run_program(std::vector<std::string> arguments, std::string_view input, std::string_view package);

}  // namespace planish::view
