#include "ptq/methods/method.h"

#include "core/names.h"

namespace ingot::ptq {

const Method& method_named(std::string_view name) {
  constexpr Names<const Method*, 5> kMethods = {{
      {&kRtn, "rtn"},
      {&kMse, "mse"},
      {&kSmoothQuant, "smoothquant"},
      {&kAwq, "awq"},
      {&kGptq, "gptq"},
  }};
  return *value_in(kMethods, lower_case(name), "method");
}

}  // namespace ingot::ptq
