// What the standard allows a node. Planish itself runs more than that, but an edited file is for other runtimes too.
#pragma once

#include "edit/facts.h"

namespace planish::edit {

// Fails unless the opset has the op, with such attributes and so many operands. Whole numbers become floats where the
// op wants those. Other domains pass.
void conform(Node& node, int64_t opset);

// Names an input of a type that the op does not take. Empty if there is none, as far as is known.
std::string type_fault(const Facts& facts, const Node& node);

}  // namespace planish::edit
