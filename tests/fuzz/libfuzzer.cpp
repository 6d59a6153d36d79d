// What libFuzzer calls. One program serves every target: PLANISH_FUZZ_TARGET names the one to run.
#include <cstdlib>

#include "fuzz/target.h"

namespace {

using planish::fuzz::Dice;

const planish::fuzz::FuzzTarget* target = nullptr;

std::string_view text_of(const uint8_t* data, size_t size) { return {reinterpret_cast<const char*>(data), size}; }

// 0 if there is nothing to store, or no room for it.
size_t store(const std::optional<std::string>& changed, uint8_t* data, size_t room) {
  return changed && changed->size() <= room ? changed->copy(reinterpret_cast<char*>(data), room) : 0;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  const char* name = std::getenv("PLANISH_FUZZ_TARGET");
  target = &planish::fuzz::target_named(name ? name : "");
  planish::fuzz::lower_limits();
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  refusal_of(*target, text_of(data, size));
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  Dice dice(seed);
  // Changed bytes seldom leave a model that can be lowered.
  const bool by_bytes = dice.one_in(target->mutate == planish::fuzz::mutate_model ? 8 : 2);
  const std::string_view input = text_of(data, size);
  const size_t stored = by_bytes ? 0 : store(target->mutate(input, input, dice), data, room);
  return stored > 0 ? stored : LLVMFuzzerMutate(data, size, room);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t* data, size_t size, const uint8_t* other, size_t other_size,
                                 uint8_t* result, size_t room, unsigned seed) {
  Dice dice(seed);
  return store(target->mutate(text_of(data, size), text_of(other, other_size), dice), result, room);
}
}
#pragma GCC visibility pop
