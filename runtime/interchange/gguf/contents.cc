#include "runtime/interchange/gguf/contents.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <fstream>
#include <limits>
#include <utility>

#include "core/arithmetic.h"
#include "core/error.h"
#include "core/io/limits.h"

namespace ingot::gguf {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMagic = "GGUF";
constexpr int64_t kUsualAlignment = 32;
constexpr int64_t kLargestAlignment = 1 << 24;
constexpr int64_t kMostKeys = 100'000;
constexpr int64_t kMostDimensions = 4;

enum ValueType : uint8_t {
  kU8,
  kI8,
  kU16,
  kI16,
  kU32,
  kI32,
  kF32,
  kFlag,
  kText,
  kArray,
  kU64,
  kI64,
  kF64
};

// Returns body(a number of this type).
template <class Body>
auto with_number_type(uint32_t type, const Body& body) {
  switch (type) {
    case kU8:
    case kFlag:
      return body(uint8_t{});
    case kI8:
      return body(int8_t{});
    case kU16:
      return body(uint16_t{});
    case kI16:
      return body(int16_t{});
    case kU32:
      return body(uint32_t{});
    case kI32:
      return body(int32_t{});
    case kF32:
      return body(float{});
    case kU64:
      return body(uint64_t{});
    case kI64:
      return body(int64_t{});
    case kF64:
      return body(double{});
    default:
      fail(ErrorCode::kCorrupt, "a value cannot have the type {}", type);
  }
}

class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : bytes_(bytes) {}

  size_t position() const { return at_; }

  std::string_view take(uint64_t count, size_t each = 1) {
    if (count > (bytes_.size() - at_) / each)
      fail(ErrorCode::kCorrupt, "the file is cut short, inside its header");
    limits::check(at_ + count * each, limits::kHeaderBytes, "bytes in its header");
    return bytes_.substr(std::exchange(at_, at_ + count * each), count * each);
  }

  template <class Number>
  Number number() {
    Number value = 0;
    const std::string_view bytes = take(sizeof value);
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }

  std::string_view text() { return take(number<uint64_t>()); }

  std::string_view name() {
    const std::string_view name = text();
    limits::check(name.size(), limits::kNameBytes, "bytes in a name");
    return name;
  }

  Metadata::Value value() {
    Metadata::Value value = {.type = number<uint32_t>(), .is_array = false, .count = 1};
    if (value.type == kArray) value = {number<uint32_t>(), true, number<uint64_t>()};
    const size_t start = at_;
    if (value.type == kText) {
      for (uint64_t i = 0; i < value.count; ++i) text();
    } else {
      take(value.count, with_number_type(value.type, [](auto number) { return sizeof number; }));
    }
    value.bytes = bytes_.substr(start, at_ - start);
    return value;
  }

 private:
  std::string_view bytes_;
  size_t at_ = 0;
};

[[noreturn]] void fail_on_kind(std::string_view key, std::string_view kind) {
  fail(ErrorCode::kCorrupt, "{} should be {}", key, kind);
}

void check_version(uint32_t version) {
  if (version == 2 || version == 3) return;
  if (version != 0 && version % 0x10000 == 0)
    fail(ErrorCode::kUnsupported, "it is big-endian, and Ingot reads little-endian GGUF files");
  fail(ErrorCode::kUnsupported, "it has version {} of GGUF, and Ingot reads 2 and 3", version);
}

struct Entry {
  std::string_view name;
  const Type* type;
  Shape shape;
  uint64_t offset;  // From the start of the data.
};

Entry read_entry(Cursor& cursor) {
  Entry entry = {cursor.name()};
  with_subject(format("tensor {}", entry.name), [&] {
    const auto rank = cursor.number<uint32_t>();
    if (rank < 1 || rank > kMostDimensions)
      fail(ErrorCode::kCorrupt, "it cannot have {} dimensions", rank);
    for (uint32_t i = 0; i < rank; ++i)
      entry.shape.insert(entry.shape.begin(), cursor.number<int64_t>());
    entry.type = &type_with_id(cursor.number<uint32_t>());
    entry.offset = cursor.number<uint64_t>();
    if (std::ranges::min(entry.shape) < 1 || entry.shape.back() % entry.type->block_values != 0) {
      fail(ErrorCode::kCorrupt, "blocks of {} cannot make the shape {}", entry.type->name,
           to_string(entry.shape));
    }
  });
  return entry;
}

// As in llama.cpp, each tensor starts where the padding of the one before ends. So none overlap.
void view_tensors(const std::vector<Entry>& entries, int64_t header_bytes, Contents& contents) {
  const int64_t alignment =
      contents.metadata.integer("general.alignment").value_or(kUsualAlignment);
  if (alignment > kLargestAlignment || alignment < 1 || !std::has_single_bit<uint64_t>(alignment))
    fail(ErrorCode::kCorrupt, "general.alignment cannot be {}", alignment);
  const MappedFile& file = contents.file;
  const int64_t start = round_up(header_bytes, alignment);
  int64_t offset = 0;
  for (const auto& [name, type, shape, stated_offset] : entries) {
    const int64_t values =
        with_subject(format("tensor {}", name), [&] { return byte_size(DType::kF32, shape) / 4; });
    if (!std::cmp_equal(stated_offset, offset))
      fail(ErrorCode::kCorrupt, "tensor {} does not start where the one before ends", name);
    if (type->bytes_of(values) > std::ssize(file.bytes) - start - offset)
      fail(ErrorCode::kCorrupt, "the file is cut short, inside tensor {}", name);
    const DType element = type->grid ? DType::kU8 : type->float_type;
    const Tensor view = Tensor::of_mapped_file(
        element, type->grid ? Shape{values / shape.back(), type->bytes_of(shape.back())} : shape,
        file.bytes.data() + start + offset, file.owner);
    const bool is_aligned = (start + offset) % size_of(element) == 0;
    if (!contents.tensors.emplace(name, StoredTensor{type, shape, is_aligned ? view : view.clone()})
             .second) {
      fail(ErrorCode::kCorrupt, "tensor {} comes twice", name);
    }
    offset += round_up(type->bytes_of(values), alignment);
  }
}

Contents read_part(const fs::path& path) {
  Contents contents = {map_file(path)};
  with_subject(path.string(), [&] {
    const std::span<const std::byte> bytes = contents.file.bytes;
    Cursor cursor({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    if (cursor.take(kMagic.size()) != kMagic) fail(ErrorCode::kCorrupt, "this is not a GGUF file");
    check_version(cursor.number<uint32_t>());
    const auto tensors = cursor.number<uint64_t>();
    const auto keys = cursor.number<uint64_t>();
    limits::check(tensors, limits::kTensors, "tensors");
    limits::check(keys, kMostKeys, "keys");
    for (uint64_t i = 0; i < keys; ++i) {
      const std::string_view key = cursor.name();
      contents.metadata.add(key, with_subject(key, [&] { return cursor.value(); }));
    }
    std::vector<Entry> entries;
    while (entries.size() < tensors) entries.push_back(read_entry(cursor));
    view_tensors(entries, static_cast<int64_t>(cursor.position()), contents);
  });
  return contents;
}

// A part's name ends as this does, with its own number and the number of parts.
constexpr std::string_view kPartEnding = "-00000-of-00000.gguf";
constexpr size_t kPartDigits = 5;

// None unless `file` is named as a part is. They count from 1.
std::optional<fs::path> part_beside(const fs::path& file, int64_t number) {
  std::string name = file.string();
  if (name.size() < kPartEnding.size()) return std::nullopt;
  const size_t start = name.size() - kPartEnding.size();
  const auto fits = [](char letter, char pattern) {
    return pattern == '0' ? letter >= '0' && letter <= '9' : letter == pattern;
  };
  if (!std::ranges::equal(name.substr(start), kPartEnding, fits)) return std::nullopt;
  return name.replace(start + 1, kPartDigits, format("{:05}", number));
}

}  // namespace

void Metadata::add(std::string_view key, const Value& value) {
  if (!values_.emplace(key, value).second) fail(ErrorCode::kCorrupt, "{} comes twice", key);
}

const Metadata::Value* Metadata::find(std::string_view key) const {
  const auto found = values_.find(key);
  if (found == values_.end()) return nullptr;
  with_subject(key, [&] { limits::check(found->second.count, limits::kTokenIds, "entries"); });
  return &found->second;
}

std::vector<double> Metadata::numbers(std::string_view key) const {
  const Value* value = find(key);
  if (value == nullptr) return {};
  if (value->type == kText) fail_on_kind(key, "numeric");
  std::vector<double> numbers(value->count);
  Cursor cursor(value->bytes);
  for (double& number : numbers) {
    number = with_number_type(value->type, [&]<class Number>(Number) {
      return static_cast<double>(cursor.number<Number>());
    });
  }
  return numbers;
}

std::optional<int64_t> Metadata::integer(std::string_view key) const {
  constexpr double kLargestExact = 0x1p53;
  if (find(key) == nullptr) return std::nullopt;
  const std::vector<double> all = numbers(key);
  if (all.empty() || all[0] != std::floor(all[0]) || std::abs(all[0]) > kLargestExact)
    fail_on_kind(key, "an integer");
  if (std::ranges::count(all, all[0]) != std::ssize(all))
    fail(ErrorCode::kUnsupported, "{} differs from layer to layer, which is not supported", key);
  return static_cast<int64_t>(all[0]);
}

std::optional<float> Metadata::real(std::string_view key) const {
  if (find(key) == nullptr) return std::nullopt;
  const std::vector<double> all = numbers(key);
  if (all.size() != 1 || !(std::abs(all[0]) <= std::numeric_limits<float>::max()))
    fail_on_kind(key, "a finite number");
  return static_cast<float>(all[0]);
}

std::vector<std::string_view> Metadata::texts(std::string_view key) const {
  const Value* value = find(key);
  if (value == nullptr) return {};
  if (value->type != kText) fail_on_kind(key, "text");
  std::vector<std::string_view> texts(value->count);
  Cursor cursor(value->bytes);
  for (std::string_view& text : texts) text = cursor.text();
  return texts;
}

std::optional<std::string_view> Metadata::text(std::string_view key) const {
  const Value* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (value->is_array) fail_on_kind(key, "one text");
  return texts(key).front();
}

std::vector<std::string_view> Metadata::keys_under(std::string_view prefix) const {
  std::vector<std::string_view> keys;
  for (auto at = values_.lower_bound(prefix); at != values_.end() && at->first.starts_with(prefix);
       ++at) {
    keys.push_back(at->first);
  }
  return keys;
}

bool is_gguf(const fs::path& file) {
  std::error_code ignored;  // Reading the file reports it.
  if (!fs::is_regular_file(file, ignored)) return false;
  std::array<char, kMagic.size()> start = {};
  std::ifstream(file, std::ios::binary).read(start.data(), start.size());
  return std::ranges::equal(start, kMagic);
}

fs::path first_part_of(const fs::path& file) { return part_beside(file, 1).value_or(file); }

Contents read_contents(const fs::path& file) {
  const auto integer = [](const fs::path& part, const Contents& of, std::string_view key) {
    return with_subject(part.string(), [&] { return of.metadata.integer(key).value_or(0); });
  };
  Contents contents = read_part(file);
  const int64_t parts = integer(file, contents, "split.count");
  if (parts <= 1) return contents;
  if (!part_beside(file, 1)) {
    fail(ErrorCode::kNotFound,
         "{} is one of {} parts, and the others cannot be found unless its name ends as in "
         "-00001-of-{:05}.gguf",
         file.string(), parts, parts);
  }
  Contents whole;
  for (int64_t number = 1; number <= parts; ++number) {
    const fs::path path = part_beside(file, number).value_or(file);
    Contents part = path == file ? contents : read_part(path);
    if (integer(path, part, "split.no") != number - 1 ||
        integer(path, part, "split.count") != parts) {
      fail(ErrorCode::kCorrupt, "{} is not part {} of {}", path.string(), number, parts);
    }
    if (number == 1) whole = {part.file, part.metadata};
    whole.tensors.merge(part.tensors);
    if (!part.tensors.empty()) {
      fail(ErrorCode::kCorrupt, "{}: tensor {} is in an earlier part too", path.string(),
           part.tensors.begin()->first);
    }
  }
  return whole;
}

}  // namespace ingot::gguf
