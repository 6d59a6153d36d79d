// The rewrites of `simplify`. Each looks at one node, and at those that feed it.
#pragma once

#include "edit/facts.h"

namespace planish::edit {

class Site {
 public:
  virtual ~Site() = default;
  virtual const Facts& facts() const = 0;
  // The node of this graph that computes the tensor, if it is one of those standard ops.
  virtual const Node* producer(const std::string& tensor, std::string_view ops) const = 0;
  virtual bool has_one_reader(const std::string& tensor) const = 0;
  // Returns its name, which becomes `like` if nothing else still has that in the end.
  virtual std::string add_constant(const std::string& like, const Constant& constant) = 0;
};

// A node to take its place, with the same outputs. An Identity says that there need be none.
std::optional<Node> rewrite(Site& site, const Node& node);

}  // namespace planish::edit
