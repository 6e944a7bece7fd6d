#include "ptq/recipe.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>

#include <algorithm>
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

std::string with_fields(std::string complaint) {
  complaint += " (a recipe is JSON, or protobuf text with # comments; its fields are";
  const auto* type = Recipe::descriptor();
  for (int i = 0; i < type->field_count(); ++i) {
    complaint += format("{} {}", i == 0 ? "" : ",", std::string(type->field(i)->name()));
  }
  return complaint + ")";
}

}  // namespace

Recipe parse_recipe(const std::string& text) {
  Recipe recipe;
  const size_t start = text.find_first_not_of(" \t\n");
  require(start != std::string::npos, "the recipe is empty");
  if (text[start] == '{') {
    const absl::Status status = google::protobuf::util::JsonStringToMessage(text, &recipe);
    require(status.ok(), "{}", with_fields(std::string(status.message())));
  } else {
    FirstError error;
    google::protobuf::TextFormat::Parser parser;
    parser.RecordErrorsTo(&error);
    const bool parsed = parser.ParseFromString(text, &recipe);
    require(parsed, "{}", with_fields(error.text));
  }
  require(recipe.ByteSizeLong() > 0, "the recipe is empty: it sets no field");
  return recipe;
}

Recipe read_recipe(const std::filesystem::path& path) {
  std::string text = read_settings_file(path);
  // Protobuf would let a comment run on past a lone CR, over the fields that follow.
  std::ranges::replace(text, '\r', '\n');
  return with_subject(path.string(), [&] { return parse_recipe(text); });
}

std::string to_text(const Recipe& recipe) {
  const auto print = [](const google::protobuf::Message& message, bool on_one_line) {
    google::protobuf::TextFormat::Printer printer;
    printer.SetSingleLineMode(on_one_line);
    std::string text;
    require(printer.PrintToString(message, &text), "the recipe cannot be printed");
    return text;
  };
  Recipe settings = recipe;
  settings.clear_mix();
  std::string text = print(settings, false);
  for (const Rule& rule : recipe.mix()) text += format("mix {{ {}}}\n", print(rule, true));
  return text;
}

}  // namespace ingot::ptq
