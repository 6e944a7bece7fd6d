#include "ptq/recipe.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>

#include <string>

#include "core/error.h"
#include "core/io/text_file.h"

namespace ingot::ptq {
namespace {

// Without a collector, protobuf would print its complaints.
class FirstError final : public google::protobuf::io::ErrorCollector {
 public:
  void RecordError(int line, int /*column*/, absl::string_view message) override {
    if (text.empty()) text = format("line {}: {}", line + 1, std::string(message));
  }

  std::string text;
};

Recipe parse(const std::string& text) {
  Recipe recipe;
  const size_t start = text.find_first_not_of(" \t\n");
  require(start != std::string::npos, "the recipe is empty");
  if (text[start] == '{') {
    const absl::Status status = google::protobuf::util::JsonStringToMessage(text, &recipe);
    require(status.ok(), "{}", std::string(status.message()));
  } else {
    FirstError error;
    google::protobuf::TextFormat::Parser parser;
    parser.RecordErrorsTo(&error);
    const bool parsed = parser.ParseFromString(text, &recipe);
    require(parsed, "{}", error.text);
  }
  return recipe;
}

}  // namespace

Recipe read_recipe(const std::filesystem::path& path) {
  const std::string text = read_text_file(path);
  return with_subject(path.string(), [&] { return parse(text); });
}

Scheme scheme_of(const Recipe& recipe) {
  if (!recipe.method().empty() && recipe.method() != "rtn") {
    fail(ErrorCode::kUnsupported, "unknown method '{}'; Ingot knows rtn", recipe.method());
  }
  return Scheme::preset(recipe.preset().empty() ? "w4a8" : recipe.preset(), recipe.group_size());
}

}  // namespace ingot::ptq
