// Where Planish's own files are. A build folder, an installation and a wheel all have bin/ and lib/ side by side.
#pragma once

#include <filesystem>

namespace planish {

// The folder of the program or shared library that holds this code.
std::filesystem::path own_folder();

}  // namespace planish
