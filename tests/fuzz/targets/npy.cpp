// A .npy file, or an .npz file if it starts as a zip archive does.
#include "base/npy.h"

#include "base/npz.h"
#include "fuzz/target.h"

namespace planish::fuzz {

void read_npy(std::string_view input) {
  if (input.starts_with("PK")) {
    for (const auto& [name, tensor] : load_npz(scratch_file("input.npz", input))) tensor.doubles();
    return;
  }
  const Tensor tensor = parse_npy(Bytes(std::string(input)), "input.npy");
  PLANISH_ASSERT(tensor.bytes() < input.size());
  tensor.doubles();
}

}  // namespace planish::fuzz
