#include "core/error.h"

namespace ingot::detail {

std::string format_text(std::string_view pattern, std::format_args arguments) {
  return std::vformat(pattern, arguments);
}

}  // namespace ingot::detail
