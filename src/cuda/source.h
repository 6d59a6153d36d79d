// The only GPU code that is generated: a struct of named constants and a fused expression, for a template in kernels/.
#pragma once

#include <cstdint>
#include <string>

#include "ir/expr.h"

namespace planish::cuda {

// The name that kernels/element.cuh has for a type.
std::string_view device_type(DType dtype);

inline uint64_t address_of(const std::byte* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

class Source {
 public:
  // `kernel` is a class template in `file`, which takes the struct.
  Source(std::string_view file, std::string_view kernel) : file_(file), kernel_(kernel) {}

  Source& constant(std::string_view name, int64_t value);
  Source& constant(std::string_view name, std::string_view initializer);
  Source& type(std::string_view name, std::string_view definition);
  Source& type(std::string_view name, DType dtype) { return type(name, device_type(dtype)); }
  // Defines apply(), with `inputs` parameters. If the result is stored in 16 bits, it need not be more exact than that.
  Source& expression(const Expr& expr, size_t inputs, bool narrow_result);

  // CTAs come in clusters of this many along z.
  Source& cluster(int size);

  std::string text() const;

 private:
  std::string_view file_;
  std::string_view kernel_;
  std::string members_;
  std::string attributes_;
};

}  // namespace planish::cuda
