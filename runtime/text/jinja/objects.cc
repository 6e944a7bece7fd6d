#include "runtime/text/jinja/objects.h"

#include <xxhash.h>

#include <algorithm>
#include <bit>

#include "runtime/text/utf8.h"

namespace ingot::runtime::jinja {
namespace {

// Up to this many keys, a search is faster than a hash.
constexpr size_t kSearchedKeys = 8;

// A long double holds every int64_t exactly, and Python compares numbers exactly.
long double exact(const Value& number) {
  return number.is_integer() ? static_cast<long double>(number.number()) : real_of(number);
}

// The seed is an address, so that a message cannot be made of keys that are known to collide.
uint64_t hash_bytes(const void* bytes, size_t size) {
  spend(size / kCopiedPerStep);
  return XXH3_64bits_withSeed(bytes, size, reinterpret_cast<uintptr_t>(&kSearchedKeys));
}

uint64_t hash(const Value& key) {
  const Nesting nesting;
  if (key.is_number()) {
    const double number = truthy(key) ? real_of(key) : 0;  // The two zeros are one key.
    return hash_bytes(&number, sizeof number);
  }
  if (key.is_between(Kind::kLongInteger, Kind::kString))
    return hash_bytes(key.as<String>().view().data(), key.as<String>().size());
  uint64_t bits = 0;
  if (key.is_between(Kind::kTuple, Kind::kRange)) {
    for (const Value& item : key.as<Collection>()) bits = bits * 31 + hash(item) + 1;
  }
  return bits;
}

bool equal_collections(const Collection& left, const Collection& right, bool as_dicts) {
  if (left.size() != right.size()) return false;
  for (size_t i = 0; i < left.size(); ++i) {
    const Value* other = as_dicts ? right.find(left[i++]) : &right[i];
    if (other == nullptr || !equal(left[i], *other)) return false;
  }
  return true;
}

}  // namespace

String::String(std::string bytes, int32_t source) : String() {
  hold_memory(bytes.size());
  text_.bytes = std::move(bytes);
  mark(0, size(), source);
}

String::String(String&& other) noexcept : text_(std::exchange(other.text_, {})) {}
String::~String() { release_memory(memory()); }

size_t String::first_span_after(size_t offset) const {
  return std::ranges::upper_bound(text_.spans, offset, {}, &Text::Span::end) - text_.spans.begin();
}

int32_t String::source(size_t begin, size_t end) const {
  const size_t i = first_span_after(begin);
  return i < text_.spans.size() && text_.spans[i].begin < end ? text_.spans[i].source : 0;
}

void String::add_bytes(std::string_view bytes) {
  spend(1 + bytes.size() / kCopiedPerStep);
  hold_memory(bytes.size());
  text_.bytes += bytes;
}

void String::mark(size_t begin, size_t end, int32_t source) {
  if (source == 0 || begin == end) return;
  std::vector<Text::Span>& spans = text_.spans;
  if (!spans.empty() && spans.back().end == begin && spans.back().source == source) {
    spans.back().end = end;
  } else {
    hold_memory(sizeof(Text::Span));
    spans.push_back({begin, end, source});
  }
}

void String::add(std::string_view bytes, int32_t source) {
  add_bytes(bytes);
  mark(size() - bytes.size(), size(), source);
}

void String::add_own(const char* literal) { add_bytes(literal); }

void String::add_character(char32_t character, int32_t source) {
  std::string bytes;
  append_character(character, bytes);
  add(bytes, source);
}

void String::add(const String& other, size_t begin, size_t end) {
  end = std::min(end, other.size());
  if (begin >= end) return;
  const size_t start = size();
  add_bytes(other.view().substr(begin, end - begin));
  const std::vector<Text::Span>& spans = other.text_.spans;
  const size_t first = other.first_span_after(begin);
  size_t i = first;
  for (; i < spans.size() && spans[i].begin < end; ++i) {
    mark(start + std::max(spans[i].begin, begin) - begin,
         start + std::min(spans[i].end, end) - begin, spans[i].source);
  }
  spend((i - first) / 2);
}

void String::repeat(const String& other, int64_t times) {
  for (; times > 0 && other.size() > 0; --times) add(other);
}

Value String::finish(bool markup) {
  return {Kind::kString, markup, std::allocate_shared<String>(Counted<String>(), std::move(*this)),
          0};
}

Text String::take() {
  release_memory(memory());
  return std::exchange(text_, {});
}

Collection::Collection() = default;
Collection::Collection(const Collection& other) = default;
Collection::Collection(Collection&& other) noexcept = default;
Collection::~Collection() = default;

int Collection::depth() const {
  int deepest = 0;
  for (const Value& item : items_) deepest = std::max(deepest, item.depth());
  return deepest + 1;
}

void Collection::add(Value&& item) {
  spend(1);
  if (items_.capacity() == 0) items_.reserve(4);
  items_.push_back(std::move(item));
}

void Collection::add(const Value& item) { add(Value(item)); }

void Collection::drop_last() { items_.pop_back(); }

void Collection::reverse() { std::ranges::reverse(items_); }

void Collection::clear() {
  items_.clear();
  buckets_.clear();
}

// The bucket that holds the key, or the empty one where it belongs.
size_t Collection::bucket_of(const Value& key) const {
  for (size_t probe = hash(key);; ++probe) {
    const size_t bucket = probe & (buckets_.size() - 1);
    if (buckets_[bucket] == 0 || equal(items_[buckets_[bucket] - 1], key)) return bucket;
  }
}

const Value* Collection::find(const Value& key) const {
  if (!hashable(key)) wrong_type(key, "a key");
  if (!buckets_.empty()) {
    const size_t position = buckets_[bucket_of(key)];
    return position == 0 ? nullptr : &items_[position];
  }
  for (size_t i = 0; i < size(); i += 2) {
    if (equal(items_[i], key)) return &items_[i + 1];
  }
  return nullptr;
}

bool Collection::set(const Value& key, const Value& value) {
  if (const Value* found = find(key)) {
    items_[found - begin()] = value;
    return false;
  }
  add(key);
  add(value);
  if (size() <= 2 * kSearchedKeys) return true;
  size_t position = size() - 1;
  if (size() > buckets_.size()) {  // The table is never more than half full.
    buckets_ = decltype(buckets_)(std::bit_ceil(size()));
    position = 1;
  }
  for (; position < size(); position += 2) buckets_[bucket_of(items_[position - 1])] = position;
  return true;
}

Value Collection::finish(Kind kind, int64_t number) {
  const int levels = depth();
  return {kind, number, std::allocate_shared<Collection>(Counted<Collection>(), std::move(*this)),
          levels};
}

std::string_view type_name(Kind kind) {
  static constexpr char kNames[][10] = {"undefined", "undefined", "None",  "bool",      "int",
                                        "float",     "int",       "str",   "list",      "tuple",
                                        "range",     "view",      "dict",  "namespace", "generator",
                                        "loop",      "macro",     "method"};
  static_assert(std::size(kNames) == static_cast<size_t>(Kind::kFunction) + 1);
  return kNames[static_cast<size_t>(kind)];
}

void wrong_type(const Value& value, std::string_view wanted) {
  if (value.is(Kind::kLongInteger)) integer_overflow();
  if (!value.is(Kind::kUndefined) || value.address() == nullptr)
    invalid("found {} in place of {}", type_name(value.kind()), wanted);
  const auto owner = static_cast<Kind>(value.number());
  if (owner == Kind::kUndefined) invalid("'{:.60}' is undefined", value.as<String>().view());
  invalid("{} has no attribute '{:.60}'", type_name(owner), value.as<String>().view());
}

const Value& expect(const Value& value, Kind kind) {
  if (!value.is(kind)) wrong_type(value, type_name(kind));
  return value;
}

const String& string_of(const Value& value) { return expect(value, Kind::kString).as<String>(); }

int64_t integer_of(const Value& value) {
  if (!value.is_integer()) wrong_type(value, "int");
  return value.number();
}

double real_of(const Value& value) {
  if (!value.is_number()) wrong_type(value, "a number");
  return value.is_integer() ? static_cast<double>(value.number())
                            : std::bit_cast<double>(value.number());
}

Value own_string(std::string_view text) { return String(std::string(text), 0).finish(); }

Value substring(const Value& string, size_t begin, size_t end) {
  const String& whole = string_of(string);
  if (begin == 0 && end >= whole.size()) return string;
  String part;
  part.add(whole, begin, end);
  return part.finish(string.is_markup());
}

Value pair_of(const Value& first, const Value& second) {
  Collection pair;
  pair.add(first);
  pair.add(second);
  return pair.finish(Kind::kTuple);
}

bool truthy(const Value& value) {
  if (value.is_number()) return real_of(value) != 0;
  if (value.is(Kind::kString)) return value.as<String>().size() > 0;
  if (value.is_between(Kind::kList, Kind::kDict)) return value.as<Collection>().size() > 0;
  return value.kind() > Kind::kNone;
}

// Python also hashes a namespace or a generator, by its address. Refusing those keeps them out of
// the keys that a generator collects, where one could come to own itself.
bool hashable(const Value& value) {
  if (!value.is(Kind::kTuple)) return value.kind() <= Kind::kString || value.is(Kind::kRange);
  const Nesting nesting;
  spend(value.as<Collection>().size());
  return std::ranges::all_of(value.as<Collection>(), hashable);
}

bool equal(const Value& left, const Value& right) {
  const Nesting nesting;
  if (left.is_number() && right.is_number()) return exact(left) == exact(right);
  if (left.kind() != right.kind()) return false;
  if (left.kind() <= Kind::kNone) return true;
  if (left.address() == right.address()) return true;
  if (left.kind() <= Kind::kString) {
    const std::string_view text = left.as<String>().view();
    if (text.size() != right.as<String>().size()) return false;
    if (text.size() >= kCopiedPerStep) spend(text.size() / kCopiedPerStep);
    return text == right.as<String>().view();
  }
  if (left.is(Kind::kView)) unsupported("comparing the views of two dicts");
  return left.kind() <= Kind::kDict &&
         equal_collections(left.as<Collection>(), right.as<Collection>(), left.is(Kind::kDict));
}

}  // namespace ingot::runtime::jinja
