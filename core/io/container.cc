#include "core/io/container.h"

#include <xxhash.h>

#include <string>
#include <utility>

#include "core/error.h"

namespace ingot {
namespace {

constexpr const char* kManifestKey = "ingot.manifest";
constexpr const char* kManifestChecksumKey = "ingot.manifest_xxh3";

std::string checksum(const std::string& text) {
  return format("{:016x}", XXH3_64bits(text.data(), text.size()));
}

Safetensors sealed(std::string_view kind, Container container,
                   std::string (*tensor_checksum)(const Tensor&)) {
  Json& manifest = container.manifest;
  manifest["version"] = container.version;
  manifest["kind"] = kind;
  Json& checksums = manifest["xxh3"] = Json::object();
  for (const auto& [name, tensor] : container.tensors) checksums[name] = tensor_checksum(tensor);
  const std::string text = manifest.dump();
  return {std::move(container.tensors),
          {{kManifestKey, text}, {kManifestChecksumKey, checksum(text)}}};
}

}  // namespace

std::string checksum_of(const Tensor& tensor) {
  const XXH64_hash_t hash = XXH3_64bits(tensor.bytes().data(), tensor.bytes().size());
  tensor.release_pages();
  return format("{:016x}", hash);
}

void verify_tensors(const Container& container) {
  for (const auto& [name, tensor] : container.tensors) {
    if (container.manifest.at("xxh3").at(name) != checksum_of(tensor))
      fail(ErrorCode::kCorrupt, "tensor {} is damaged: its checksum differs", name);
  }
}

Tensor tensor_of_bytes(std::string_view bytes) {
  return Tensor::from<uint8_t>({reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()},
                               {std::ssize(bytes)});
}

std::string bytes_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data<uint8_t>()), tensor.bytes().size()};
}

void write_container(const std::filesystem::path& path, std::string_view kind, Container container,
                     const Progress& progress) {
  write_safetensors(path, sealed(kind, std::move(container), checksum_of), progress);
}

int64_t container_size(std::string_view kind, Container container) {
  return safetensors_size(
      sealed(kind, std::move(container), [](const Tensor&) { return checksum(""); }));
}

Container container_of(Safetensors file, std::string_view kind, bool verify) {
  if (!file.metadata.contains(kManifestKey)) {
    fail(ErrorCode::kUnsupported,
         "Ingot did not write this safetensors file; for a Hugging Face model, name its folder");
  }
  const std::string& text = file.metadata[kManifestKey];
  if (checksum(text) != file.metadata[kManifestChecksumKey]) {
    fail(ErrorCode::kCorrupt, "the manifest is damaged");
  }
  Json manifest = parse_json_object(text);
  const int64_t version = integer_of(manifest.at("version"));
  if (version < 1) fail(ErrorCode::kCorrupt, "there is no format version {}", version);
  if (version > kNewestFormatVersion) {
    fail(ErrorCode::kUnsupported,
         "the file has format version {}, and this Ingot reads up to version {}; use a newer Ingot",
         version, kNewestFormatVersion);
  }
  if (const auto found = manifest.at("kind").get<std::string>(); found != kind) {
    const auto with_article = [](std::string_view name) {
      return format("{} {}", name == "adapter" ? "an" : "a", name);
    };
    fail(ErrorCode::kInvalidArgument, "this is {} file, not {} file{}", with_article(found),
         with_article(kind),
         found == "checkpoint" ? "; name its folder"
         : found == "adapter"  ? "; open its base, and give this as the adapter"
                               : "");
  }
  const Json& checksums = manifest.at("xxh3");
  for (const auto& [name, tensor] : file.tensors) {
    if (!checksums.contains(name)) fail(ErrorCode::kCorrupt, "unexpected tensor {}", name);
  }
  Container container = {std::move(manifest), std::move(file.tensors), version};
  if (verify) verify_tensors(container);
  return container;
}

Container read_container(const std::filesystem::path& path, std::string_view kind, bool verify) {
  Safetensors file = read_safetensors(path);
  return reading_json(path.string(), [&] { return container_of(std::move(file), kind, verify); });
}

}  // namespace ingot
