// The commands. Each adds its own flags to a grammar, and returns what to do once they are parsed.
#pragma once

#include "flags/grammar.h"
#include "flags/model.h"

namespace planish::cli {

inline constexpr int kDone = 0;
inline constexpr int kBadInput = 1;  // A bad model, file or input.
inline constexpr int kBadUsage = 2;

// Returns the exit status, or throws.
using Action = std::function<int(const CommonFlags& common)>;

Action build_command(Grammar& grammar);
Action run_command(Grammar& grammar);
Action bench_command(Grammar& grammar);
Action detect_command(Grammar& grammar);
Action eval_command(Grammar& grammar);
Action verify_command(Grammar& grammar);
Action inspect_command(Grammar& grammar);
Action simplify_command(Grammar& grammar);
Action edit_command(Grammar& grammar);
Action view_command(Grammar& grammar);
Action doctor_command(Grammar& grammar);

// Parses the arguments and runs the command that they name.
int dispatch(int argc, char** argv);

}  // namespace planish::cli
