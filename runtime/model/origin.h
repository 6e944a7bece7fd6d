// Reading and extending ModelInfo::origin_json. It holds no local path or file name: the same
// inputs then give the same bytes wherever they lie, and a model that ships tells nothing of its
// maker's disk.

#pragma once

#include "core/io/json.h"
#include "runtime/model/model_data.h"

namespace ingot::runtime {

inline Json origin_of(const ModelInfo& info) {
  return info.origin_json.empty() ? Json::object() : parse_json_object(info.origin_json);
}

inline void add_to_origin(ModelInfo& info, const Json& fields) {
  Json origin = origin_of(info);
  origin.update(fields);
  info.origin_json = origin.dump();
}

}  // namespace ingot::runtime
