#include "core/io/safetensors.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>
#include <vector>

#include "core/arithmetic.h"
#include "core/error.h"
#include "core/io/file.h"
#include "core/io/json.h"
#include "core/io/limits.h"
#include "core/io/other_formats.h"
#include "core/names.h"

namespace ingot {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t kLengthBytes = 8;
constexpr int64_t kAlignment = 64;
constexpr std::string_view kMetadataKey = "__metadata__";

constexpr Names<DType, 13> kTypeNames = {{
    {DType::kF32, "F32"},
    {DType::kBf16, "BF16"},
    {DType::kF16, "F16"},
    {DType::kF64, "F64"},
    {DType::kI8, "I8"},
    {DType::kU8, "U8"},
    {DType::kI16, "I16"},
    {DType::kI32, "I32"},
    {DType::kI32, "U32"},  // MLX's words of codes, of which only the bits matter.
    {DType::kI64, "I64"},
    {DType::kBool, "BOOL"},
    {DType::kE4m3, "F8_E4M3"},
    {DType::kE8m0, "F8_E8M0"},
}};

std::string_view header_of(std::span<const std::byte> file) {
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  refuse_other_formats(text);
  if (file.size() <= kLengthBytes) {
    fail(ErrorCode::kCorrupt, "the file is cut short: it has only {} bytes", file.size());
  }
  uint64_t length = 0;
  std::memcpy(&length, file.data(), kLengthBytes);
  if (text[kLengthBytes] != '{') {
    fail(ErrorCode::kCorrupt, "this is not a safetensors or .ingot file");
  }
  if (length > file.size() - kLengthBytes) {
    fail(ErrorCode::kCorrupt, "the file is cut short, inside its header");
  }
  return text.substr(kLengthBytes, length);
}

struct Entry {
  std::string name;
  DType type;
  Shape shape;
  std::pair<int64_t, int64_t> range;  // In bytes, from the end of the header.
};

Entry parse_entry(const std::string& name, const Json& json) {
  return reading_json(format("tensor {:.200}", name), [&] {
    limits::check(name.size(), limits::kNameBytes, "bytes in its name");
    limits::check(json.at("shape").size(), limits::kDimensions, "dimensions");
    Entry entry = {name, value_in(kTypeNames, json.at("dtype").get<std::string>(), "tensor type")};
    for (const Json& extent : json.at("shape")) entry.shape.push_back(integer_of(extent));
    const Json& offsets = json.at("data_offsets");
    entry.range = {integer_of(offsets.at(0)), integer_of(offsets.at(1))};
    const auto [begin, end] = entry.range;
    if (begin < 0 || end < begin || end - begin != byte_size(entry.type, entry.shape)) {
      fail(ErrorCode::kCorrupt, "bytes {} to {} cannot hold {} {}", begin, end, name_of(entry.type),
           to_string(entry.shape));
    }
    return entry;
  });
}

// The format demands that tensors cover the data with no gap and no overlap.
void check_coverage(std::vector<Entry>& entries, int64_t data_bytes) {
  std::ranges::sort(entries, {}, &Entry::range);
  int64_t covered = 0;
  for (const Entry& entry : entries) {
    if (entry.range.first != covered) {
      fail(ErrorCode::kCorrupt, "tensor {} does not start where the one before ends", entry.name);
    }
    covered = entry.range.second;
  }
  if (covered > data_bytes) {
    fail(ErrorCode::kCorrupt, "the file is cut short: {} of its {} bytes of data are missing",
         covered - data_bytes, covered);
  }
  if (covered < data_bytes) {
    fail(ErrorCode::kCorrupt, "{} stray bytes follow the last tensor", data_bytes - covered);
  }
}

template <class View>
Safetensors parse(std::span<const std::byte> file, const View& view_of) {
  const std::string_view header = header_of(file);
  const std::span<const std::byte> data = file.subspan(kLengthBytes + header.size());
  Safetensors contents;
  std::vector<Entry> entries;
  const Json json = parse_json_object(header);
  limits::check(json.size() - json.count(kMetadataKey), limits::kTensors, "tensors");
  for (const auto& [name, value] : json.items()) {
    if (name != kMetadataKey) {
      entries.push_back(parse_entry(name, value));
    } else if (!value.is_null()) {
      value.get_to(contents.metadata);
    }
  }
  check_coverage(entries, std::ssize(data));
  for (Entry& entry : entries) {
    const std::byte* start = data.data() + entry.range.first;
    const Tensor view = view_of(entry.type, std::move(entry.shape), start);
    const bool aligned = reinterpret_cast<uintptr_t>(start) % size_of(entry.type) == 0;
    contents.tensors.emplace(std::move(entry.name), aligned ? view : view.clone());
    if (!aligned) view.release_pages();
  }
  return contents;
}

StreamedTensors all_streamed(const TensorMap& tensors) {
  StreamedTensors result;
  for (const auto& [name, tensor] : tensors) result[name] = streamed(tensor);
  return result;
}

struct Arrangement {
  std::vector<const StreamedTensors::value_type*> order;
  std::string header;
  int64_t tensor_bytes;
};

Arrangement arrangement_of(const StreamedTensors& tensors,
                           const std::map<std::string, std::string>& metadata) {
  const auto bytes_in = [](const StreamedTensor& tensor) {
    return byte_size(tensor.dtype, tensor.shape);
  };
  // Nothing may lie between tensors, so alignment comes from their order: the more factors of two
  // in a size, the earlier.
  std::vector<const StreamedTensors::value_type*> order;
  for (const auto& named : tensors) order.push_back(&named);
  std::ranges::stable_sort(order, std::greater<>(), [&](const auto* named) {
    return std::countr_zero(static_cast<uint64_t>(bytes_in(named->second) | kAlignment));
  });

  Json json = Json::object();
  if (!metadata.empty()) json[kMetadataKey] = metadata;
  int64_t total = 0;
  for (const auto* named : order) {
    const auto& [name, tensor] = *named;
    json[name] = {{"dtype", name_in(kTypeNames, tensor.dtype)},
                  {"shape", tensor.shape},
                  {"data_offsets", {total, total + bytes_in(tensor)}}};
    total += bytes_in(tensor);
  }
  std::string header = json.dump();
  header.resize(round_up(kLengthBytes + header.size(), kAlignment) - kLengthBytes, ' ');
  return {std::move(order), std::move(header), total};
}

}  // namespace

Safetensors view_safetensors(std::span<const std::byte> file) {
  const auto no_owner = std::make_shared<char>();
  return parse(file, [&](DType type, Shape shape, const void* start) {
    return Tensor(type, std::move(shape), start, no_owner);
  });
}

Safetensors read_safetensors(const std::filesystem::path& path) {
  const MappedFile file = map_file(path);
  return reading_json(path.string(), [&] {
    return parse(file.bytes, [&](DType type, Shape shape, const void* start) {
      return Tensor::of_mapped_file(type, std::move(shape), start, file.owner);
    });
  });
}

void write_safetensors(const std::filesystem::path& path, const Safetensors& contents,
                       const Progress& progress) {
  AtomicFile file(path);
  write_safetensors(file, all_streamed(contents.tensors), contents.metadata, progress);
  file.commit();
}

int64_t safetensors_size(const Safetensors& contents) {
  const Arrangement arranged = arrangement_of(all_streamed(contents.tensors), contents.metadata);
  return static_cast<int64_t>(kLengthBytes + arranged.header.size()) + arranged.tensor_bytes;
}

StreamedTensor streamed(const Tensor& tensor) {
  return {tensor.dtype(), tensor.shape(), [tensor](const ByteSink& sink) {
            sink(tensor.bytes());
            tensor.release_pages();
          }};
}

void write_safetensors(AtomicFile& file, const StreamedTensors& tensors,
                       const std::map<std::string, std::string>& metadata,
                       const Progress& progress) {
  const auto [order, header, total] = arrangement_of(tensors, metadata);
  const uint64_t length = header.size();
  file.occupy(static_cast<int64_t>(kLengthBytes + length) + total);
  file.write(std::as_bytes(std::span(&length, 1)));
  file.write(header);
  const ByteSink sink = sink_into(file, total, progress);
  for (const auto* named : order) named->second.write(sink);
}

}  // namespace ingot
