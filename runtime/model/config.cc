#include "runtime/model/config.h"

#include "core/names.h"

namespace ingot::runtime {
namespace {

constexpr Names<Activation, 6> kActivations = {{
    {Activation::kSilu, "silu"},
    {Activation::kSilu, "swish"},
    {Activation::kGelu, "gelu"},
    {Activation::kGelu, "gelu_python"},
    {Activation::kGeluTanh, "gelu_new"},
    {Activation::kGeluTanh, "gelu_pytorch_tanh"},
}};

}  // namespace

Activation Config::activation(const char* key, const std::string& fallback) const {
  return value_in(kActivations, value(key, fallback), key);
}

}  // namespace ingot::runtime
