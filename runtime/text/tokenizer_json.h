#pragma once

// What the readers of a tokenizer.json's stages share. A value of the wrong type throws the JSON
// library's exception, so call these within reading_json().

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/io/json.h"
#include "runtime/text/tokenizer_spec.h"

namespace ingot::runtime::tokenizer_json {

// Fails with kUnsupported, and says which tokenizers Ingot does read.
[[noreturn]] void refuse(std::string_view what);

// Files write an unset option as null, or leave it out. Either gives null.
const Json& member(const Json& object, const char* key);
bool flag(const Json& object, const char* key, bool otherwise = false);

const std::string& text_of(const Json& value);
const std::string& type_of(const Json& step);
const Json::array_t& list_of(const Json& value);
int32_t read_id(const Json& value);

// A stage is null, one step, or a Sequence that lists further stages under `list_key`.
std::vector<const Json*> steps_of(const Json& stage, const char* list_key);

// Refuses a step whose `key` holds another marker of spaces than SentencePiece's.
void check_marker(const Json& step, const char* key);
MetaspaceSpec read_metaspace(const Json& step);

}  // namespace ingot::runtime::tokenizer_json
