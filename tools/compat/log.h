// Lines in the form that trtexec logs them.
#pragma once

#include <string_view>

namespace planish::cli {

// Each line of the text gets the time and the level. Warnings and errors go to standard error.
void log_info(std::string_view text);
void log_warning(std::string_view text);
void log_error(std::string_view text);

}  // namespace planish::cli
