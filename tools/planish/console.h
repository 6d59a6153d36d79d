// Results go to standard output; errors, notices and progress to standard error.
#pragma once

#include <string_view>

namespace planish::cli {

// Progress is a bar on a terminal, and otherwise a line for each stage and then one every few seconds.
// `write_notice` gives notices another form.
void show_notices_and_progress(void (*write_notice)(std::string_view text) = nullptr);

// Flushes, so that a reader has each result at once. Fails if it cannot write.
void print(std::string_view text);
void print_message(std::string_view line);
void print_error(std::string_view message);

}  // namespace planish::cli
