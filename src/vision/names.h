// The names of a detector's classes, by class number.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace planish::vision {

using Names = std::vector<std::string>;

// From a model's metadata: {0: 'person', 1: 'bicycle'} or ['person', 'bicycle']. Empty if it is neither.
Names parse_names_literal(std::string_view text);

// From a data set's YAML, or a text file with a name a line. Blank lines, and blanks around a name, do not count.
Names load_names(const std::string& path);

// COCO's for 80 classes, and for 91, which are its category ids; else the numbers.
Names default_names(int64_t classes);

}  // namespace planish::vision
