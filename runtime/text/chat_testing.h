#pragma once

#include <string>
#include <vector>

#include "core/io/file.h"
#include "core/io/json.h"
#include "runtime/text/chat_format.h"

namespace ingot::runtime {

// A tokenizer of testdata/, with more added tokens.
inline Tokenizer tokenizer_with(const std::string& name, const std::vector<std::string>& added,
                                bool special = true, bool normalized = false) {
  Json json = parse_json_object(read_file("testdata/tokenizers/" + name + ".json"));
  for (const std::string& spelling : added) {
    Json token = json["added_tokens"][0];
    token["content"] = spelling;
    token["special"] = special;
    token["normalized"] = normalized;
    json["added_tokens"].push_back(token);
  }
  return Tokenizer::from_json(json.dump());
}

}  // namespace ingot::runtime
