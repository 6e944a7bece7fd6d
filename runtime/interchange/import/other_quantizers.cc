#include "runtime/interchange/import/other_quantizers.h"

#include <algorithm>

#include "core/names.h"
#include "runtime/model/config.h"

namespace ingot::importing {

std::string other_quantizer_in(const Json& json) {
  const runtime::Config config(json);
  if (!config.has("quantization_config")) return "";
  const runtime::Config settings(json["quantization_config"]);
  const std::string method = lower_case(settings.value<std::string>("quant_method", ""));
  if (method == "compressed-tensors") return "";
  if (!method.empty()) return method.substr(0, 80);
  // The first configurations of bitsandbytes name no method.
  return settings.has("load_in_8bit") || settings.has("load_in_4bit") ? "bitsandbytes"
                                                                      : "an unnamed quant_method";
}

bool has_packed_weights(const TensorMap& tensors) {
  // GPT-2's masks are called biases.
  return std::ranges::any_of(tensors, [](const auto& named) {
    return !is_float(named.second.dtype()) && !named.first.ends_with("bias");
  });
}

std::string other_quantizer_of(const TensorMap& tensors, const std::string& configured) {
  if (!configured.empty()) return has_packed_weights(tensors) ? configured : "";
  const auto has = [&](std::string_view end) {
    return std::ranges::any_of(tensors, [&](auto& named) { return named.first.ends_with(end); });
  };
  require(!has(".qweight"), "it has the tensors of GPTQ or AWQ, but no quantization_config");
  return has(".absmax") || has(".SCB") ? "bitsandbytes" : "";
}

void refuse_quantizer(const std::string& name) {
  fail(
      ErrorCode::kUnsupported,
      "it was quantized with {}, whose files Ingot does not read. Name the float model that it was "
      "made from; `ingot quantize` or `ingot qat` quantizes that",
      name);
}

}  // namespace ingot::importing
