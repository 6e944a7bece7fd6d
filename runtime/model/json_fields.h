#pragma once

// Writes and reads the fields of a manifest by their JSON pointers. A function that is given either
// lists the fields once, and so serves both directions.

#include <string>
#include <vector>

#include "core/io/json_integer.h"
#include "core/names.h"

namespace ingot::runtime {

struct FieldWriter {
  Json& manifest;

  void operator()(const char* path, const Json& value) const {
    manifest[Json::json_pointer(path)] = value;
  }
  void operator()(const char* path, auto value, const auto& names) const {
    (*this)(path, name_in(names, value));
  }
};

struct FieldReader {
  const Json& manifest;

  const Json& at(const char* path) const { return manifest.at(Json::json_pointer(path)); }
  void operator()(const char* path, int64_t& value) const { value = integer_of(at(path)); }
  template <class Integer>
  void operator()(const char* path, std::vector<Integer>& values) const {
    for (const Json& value : at(path).get_ref<const Json::array_t&>())
      values.push_back(integer_as<Integer>(value));
  }
  void operator()(const char* path, auto& value) const { at(path).get_to(value); }
  void operator()(const char* path, auto& value, const auto& names) const {
    value = value_in(names, at(path).get<std::string>(), path);
  }
};

}  // namespace ingot::runtime
