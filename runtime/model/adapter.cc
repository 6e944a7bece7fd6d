#include "runtime/model/adapter.h"

#include <xxhash.h>

#include <charconv>

#include "core/io/container.h"

namespace ingot::runtime {
namespace {

constexpr std::string_view kKind = "adapter";
constexpr std::string_view kDown = ".lora_a";
constexpr std::string_view kUp = ".lora_b";

TensorMap tensors_of(const AdapterData& adapter) {
  TensorMap tensors;
  for (const auto& [name, pair] : adapter.layers) {
    tensors[name + std::string(kDown)] = pair.down;
    tensors[name + std::string(kUp)] = pair.up;
  }
  return tensors;
}

AdapterData adapter_in(const Container& container) {
  AdapterData adapter;
  for (const auto& [name, tensor] : container.tensors) {
    const bool is_down = name.ends_with(kDown);
    if (!is_down && !name.ends_with(kUp)) fail(ErrorCode::kCorrupt, "unexpected tensor {}", name);
    AdapterData::Pair& pair = adapter.layers[name.substr(0, name.rfind('.'))];
    (is_down ? pair.down : pair.up) = tensor;
  }
  const Json& manifest = container.manifest;
  if (manifest.contains("base")) {
    const auto& text = manifest.at("base").get_ref<const std::string&>();
    std::from_chars(text.data(), text.data() + text.size(), adapter.base, 16);
    if (format("{:016x}", adapter.base) != text)
      fail(ErrorCode::kCorrupt, "its base is no identity");
  }
  if (!manifest.contains("chat_template")) return adapter;
  ChatSettings& chat = adapter.chat.emplace();
  manifest.at("chat_template").get_to(chat.chat_template);
  manifest.at("named_chat_templates").get_to(chat.named_chat_templates);
  manifest.at("special_tokens").get_to(chat.special_tokens);
  manifest.at("stop_tokens").get_to(chat.stop_tokens);
  manifest.at("rules").get_to(adapter.rules_json);
  return adapter;
}

}  // namespace

void write_adapter_file(const std::filesystem::path& path, const AdapterData& adapter) {
  Json manifest = Json::object();
  if (adapter.base != 0) manifest["base"] = format("{:016x}", adapter.base);
  if (const std::optional<ChatSettings>& chat = adapter.chat) {
    manifest["chat_template"] = chat->chat_template;
    manifest["named_chat_templates"] = chat->named_chat_templates;
    manifest["special_tokens"] = chat->special_tokens;
    manifest["stop_tokens"] = chat->stop_tokens;
    manifest["rules"] = adapter.rules_json;
  }
  write_container(path, kKind, {std::move(manifest), tensors_of(adapter), /*version=*/2});
}

AdapterData read_adapter_file(const std::filesystem::path& path) {
  const Container container = read_container(path, kKind, /*verify=*/true);
  return reading_json(path.string(), [&] { return adapter_in(container); });
}

uint64_t identity_of(const AdapterData& adapter) {
  std::string text;
  for (const auto& [name, tensor] : tensors_of(adapter)) text += name + checksum_of(tensor);
  return XXH3_64bits(text.data(), text.size());
}

}  // namespace ingot::runtime
