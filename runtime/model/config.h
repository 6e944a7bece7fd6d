#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/activation.h"
#include "core/io/json.h"

namespace ingot::runtime {

// A config.json, or an object in one. An absent key and a null one both take the fallback, and
// every error names its key.
class Config {
 public:
  explicit Config(const Json& json) : json_(json) {}

  bool has(const char* key) const { return json_.contains(key) && !json_[key].is_null(); }
  int64_t integer(const char* key, int64_t fallback) const {
    return has(key) ? reading_json(key, [&] { return integer_of(json_[key]); }) : fallback;
  }
  // For the keys whose null means something else than their absence.
  std::optional<int64_t> nullable_integer(const char* key, std::optional<int64_t> if_absent) const {
    if (!json_.contains(key)) return if_absent;
    return has(key) ? std::optional(integer(key, 0)) : std::nullopt;
  }
  template <class T>
  T value(const char* key, T fallback) const {
    return has(key) ? reading_json(key, [&] { return json_[key].get<T>(); }) : fallback;
  }
  // Refuses a value that would change the model in a way that Ingot does not implement.
  void expect(const char* key, const Json& supported) const {
    if (has(key) && json_[key] != supported) {
      fail(ErrorCode::kUnsupported, "{} = {:.80} is not supported", key, json_[key].dump());
    }
  }
  Activation activation(const char* key, const std::string& fallback) const;

 private:
  const Json& json_;
};

// Sets the keys of a config.json, or of an object in one.
class ConfigWriter {
 public:
  void set(const char* key, Json value);
  // As the shortest decimal that gives this float: 1e-05, and not 9.999999747378752e-06.
  void set_real(const char* key, float value);
  // `tanh_gelu` is the family's usual name for Activation::kGeluTanh.
  void set_activation(const char* key, Activation activation, const char* tanh_gelu);

  const Json& json() const { return json_; }

 private:
  Json json_ = Json::object();
};

}  // namespace ingot::runtime
