// A Darknet cfg, a zero byte, and its weights.
#include "fuzz/target.h"
#include "import/darknet/network.h"

namespace planish::fuzz {

void read_darknet(std::string_view input) {
  const auto [cfg, weights] = halves_of(input);
  const std::string path = scratch_file("input.cfg", cfg);
  const darknet::Network pair = darknet::read_network(path, scratch_file("input.weights", weights));
  if (pair.problem.empty()) return compile(pair.model);
  // Most changes to a cfg leave it with too few weights or too many. With zeros for those, it is still lowered.
  if (!pair.faulty)
    if (const darknet::Network alone = darknet::read_network(path, ""); alone.problem.empty()) compile(alone.model);
  fail("{}", pair.problem);
}

}  // namespace planish::fuzz
