#include "runtime/interchange/export/gguf_file.h"

#include <ranges>
#include <type_traits>

#include "core/arithmetic.h"
#include "core/io/file.h"

namespace ingot::exporting {
namespace {

constexpr uint32_t kVersion = 3;
constexpr int64_t kAlignment = 32;

template <class Value>
constexpr int32_t kTypeId = [] {
  if (std::is_same_v<Value, uint8_t>) return 0;
  if (std::is_same_v<Value, uint32_t>) return 4;
  if (std::is_same_v<Value, int32_t>) return 5;
  if (std::is_same_v<Value, float>) return 6;
  if (std::is_same_v<Value, bool>) return 7;
  return std::is_convertible_v<Value, std::string_view> ? 8 : 9;  // A string, or an array.
}();

template <class Number>
  requires std::is_arithmetic_v<Number>
void append(std::string& bytes, Number value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void append(std::string& bytes, std::string_view text) {
  append<uint64_t>(bytes, text.size());
  bytes += text;
}

template <class Value>
void append(std::string& bytes, const std::vector<Value>& values) {
  append(bytes, kTypeId<Value>);
  append<uint64_t>(bytes, values.size());
  for (const Value& value : values) append(bytes, value);
}

int64_t data_bytes(const gguf::Type& type, const Shape& shape) {
  return type.bytes_of(byte_size(DType::kU8, shape));
}

std::string padding_after(int64_t bytes) {
  std::string padding(round_up(bytes, kAlignment) - bytes, '\0');
  return padding;
}

struct FilePlan {
  std::string header;
  int64_t data_bytes;
};

FilePlan plan_file(const GgufMetadata& metadata, const std::vector<GgufTensor>& tensors) {
  std::string header = "GGUF";
  append(header, kVersion);
  append<int64_t>(header, std::ssize(tensors));
  append(header, metadata.count());
  header += metadata.bytes();
  int64_t total = 0;
  for (const GgufTensor& tensor : tensors) {
    append(header, tensor.name);
    append(header, static_cast<uint32_t>(tensor.shape.size()));
    for (const int64_t extent : std::views::reverse(tensor.shape)) append(header, extent);
    append(header, tensor.type->id);
    append(header, total);
    total += padded_bytes(*tensor.type, tensor.shape);
  }
  return {header + padding_after(std::ssize(header)), total};
}

}  // namespace

template <class Value>
void GgufMetadata::set(std::string_view key, const Value& value) {
  ++count_;
  append(bytes_, key);
  append(bytes_, kTypeId<Value>);
  append(bytes_, value);
}

void GgufMetadata::set_count(std::string_view key, int64_t value) {
  set(key, static_cast<uint32_t>(value));
}
void GgufMetadata::set_integer(std::string_view key, int32_t value) { set(key, value); }
void GgufMetadata::set_real(std::string_view key, float value) { set(key, value); }
void GgufMetadata::set_flag(std::string_view key, bool value) { set(key, value); }
void GgufMetadata::set_text(std::string_view key, std::string_view value) { set(key, value); }
void GgufMetadata::set_list(std::string_view key, const std::vector<int32_t>& values) {
  set(key, values);
}
void GgufMetadata::set_list(std::string_view key, const std::vector<uint8_t>& values) {
  set(key, values);
}
void GgufMetadata::set_list(std::string_view key, const std::vector<bool>& values) {
  set(key, values);
}
void GgufMetadata::set_list(std::string_view key, const std::vector<float>& values) {
  set(key, values);
}
void GgufMetadata::set_list(std::string_view key, const std::vector<std::string>& values) {
  set(key, values);
}

int64_t padded_bytes(const gguf::Type& type, const Shape& shape) {
  return round_up(data_bytes(type, shape), kAlignment);
}

int64_t gguf_file_size(const GgufMetadata& metadata, const std::vector<GgufTensor>& tensors) {
  const auto [header, total] = plan_file(metadata, tensors);
  return std::ssize(header) + total;
}

int64_t write_gguf_file(const std::filesystem::path& path, const GgufMetadata& metadata,
                        const std::vector<GgufTensor>& tensors, const Progress& progress) {
  const auto [header, total] = plan_file(metadata, tensors);
  AtomicFile file(path);
  file.occupy(std::ssize(header) + total);
  file.write(header);
  const ByteSink sink = sink_into(file, total, progress);
  for (const GgufTensor& tensor : tensors) {
    tensor.write(sink);
    const std::string padding = padding_after(data_bytes(*tensor.type, tensor.shape));
    sink(std::as_bytes(std::span(padding)));
  }
  file.commit();
  return std::ssize(header) + total;
}

}  // namespace ingot::exporting
