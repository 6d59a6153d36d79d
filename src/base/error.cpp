#include "base/error.h"

namespace planish {

void throw_error(fmt::string_view format, fmt::format_args args) { throw Error(fmt::vformat(format, args)); }

void throw_internal_error(const char* condition, const char* file, int line) {
  throw std::logic_error(fmt::format(
      "internal error at {}:{}: `{}` does not hold. This is a bug in Planish: please report it, with the model.", file,
      line, condition));
}

}  // namespace planish
