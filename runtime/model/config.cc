#include "runtime/model/config.h"

#include <utility>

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

void ConfigWriter::set(const char* key, Json value) { json_[key] = std::move(value); }

void ConfigWriter::set_real(const char* key, float value) {
  set(key, parse_json_object(format("{{\"real\": {}}}", value))["real"].get<double>());
}

void ConfigWriter::set_activation(const char* key, Activation activation, const char* tanh_gelu) {
  set(key, activation == Activation::kGeluTanh ? tanh_gelu : name_in(kActivations, activation));
}

}  // namespace ingot::runtime
