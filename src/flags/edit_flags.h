// The flags of `edit` and `simplify`.
#pragma once

#include "edit/document.h"
#include "flags/model.h"

namespace planish::cli {

// Where and how the result is written.
struct SaveFlags {
  bool external_data = false;
  bool check = true;

  void add_to(Grammar& grammar);
  edit::Checking checking(const CommonFlags& common) const { return {check, common.runtime.threads}; }
};

class EditFlags {
 public:
  void add_to(Grammar& grammar);
  // With the shapes and types that the flags of every command give.
  edit::Edits edits(const CommonFlags& common) const;

 private:
  edit::Edits edits_;
  bool nms_ = false;
  std::string nms_op_;
  vision::DetectOptions options_;
};

// Those of --shape. Refuses the flags that `simplify` would have to ignore.
Shapes shapes_to_fix(const CommonFlags& common);

}  // namespace planish::cli
