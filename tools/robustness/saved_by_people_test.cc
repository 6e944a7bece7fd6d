// Text files as editors save them. The command runs in a folder with a space and an accent.

#include "tools/command_testing.h"

namespace ingot {
namespace {

using namespace ingot::testing;

std::string with_line_ends(std::string_view text, std::string_view end) {
  std::string changed;
  for (const char letter : text) changed += letter == '\n' ? end : std::string(1, letter);
  return changed;
}

std::string from_notepad(std::string_view text) {
  return "\xEF\xBB\xBF" + with_line_ends(text, "\r\n");
}

// For files in which blank lines mean nothing.
std::string untidy(std::string_view text) {
  if (text.ends_with('\n')) text.remove_suffix(1);
  return from_notepad("\n" + with_line_ends(text, " \n\n"));
}

std::string as_utf16(std::string_view ascii) {
  std::string wide = "\xFF\xFE";
  for (const char letter : ascii) wide += {letter, '\0'};
  return wide;
}

class SavedByPeople : public Command {
 protected:
  SavedByPeople() {
    fs::create_directory(model_);
    for (const fs::path& file : fs::directory_iterator(llama_))
      write_file(model_ / file.filename(), read_file(file));
    write_file(model_ / "chat_template.jinja", "{{ messages }}\n{{ eos_token }}\n");
  }

  std::string quantized(const Arguments& flags) {
    json(quantize_ + flags);
    return contents("résultat 1.ingot");
  }

  fs::path model_ = work_ / "modèle 1";
  Arguments quantize_ = {"quantize", "modèle 1", "-o", "résultat 1.ingot", "--threads", "1"};
  Arguments settings_ = {"config.json", "generation_config.json", "tokenizer.json",
                         "model.safetensors.index.json", "chat_template.jinja"};
  std::string records_ = "{\"text\": \"The café is open.\"}\n{\"text\": \"Bars\\nare poured.\"}\n";
};

TEST_F(SavedByPeople, AModelsSettingsGiveTheSameFile) {
  const std::string clean = quantized({"--method", "rtn"});
  for (const std::string& name : settings_)
    write_file(model_ / name, from_notepad(read_file(model_ / name)));
  write_file(model_ / "config.json", untidy(read_file(llama_ + "/config.json")));
  EXPECT_TRUE(quantized({"--method", "RTN", "--scheme", "W4A8"}) == clean);
}

TEST_F(SavedByPeople, ARecipeGivesTheSameFile) {
  const auto with_recipe = [&](const std::string& text) {
    write_file(work_ / "ma recette é", text);
    return quantized({"--recipe", "ma recette é"});
  };
  const std::string recipe = "preset: '8da4w'  # As torchao.\nmethod: 'mse'\n";
  const std::string clean = with_recipe(recipe);
  for (const std::string& text : {untidy(recipe), with_line_ends(recipe, "\r"),
                                  untidy("{\n\"preset\": \"8DA4W\",\n\"method\": \"Mse\"\n}\n")}) {
    EXPECT_TRUE(with_recipe(text) == clean) << text;
  }
}

TEST_F(SavedByPeople, DataGivesTheSameCalibration) {
  const auto with_data = [&](const std::string& name, const std::string& text) {
    write_file(work_ / name, text);
    return quantized({"--data", name, "--calib-size", "2"});
  };
  EXPECT_TRUE(with_data("données 1.TXT", from_notepad(text_)) == with_data("clean.txt", text_));
  EXPECT_TRUE(with_data("données 1.JSONL", untidy(records_)) == with_data("clean.jsonl", records_));
}

TEST_F(SavedByPeople, AnotherEncodingIsNamed) {
  for (const std::string& name : settings_) {
    const std::string clean = read_file(model_ / name);
    write_file(model_ / name, as_utf16(clean));
    expect_refusal(quantize_, 1, name + " holds NUL bytes, as UTF-16");
    write_file(model_ / name, clean);
  }
  write_file(work_ / "recipe", as_utf16("{}\n"));
  expect_refusal(quantize_ + Arguments{"--recipe", "recipe"}, 1, "UTF-16");
  // Data in UTF-16 is read if a byte-order mark says that it is.
  write_file(work_ / "unmarked", as_utf16("{}\n").substr(2));
  expect_refusal(quantize_ + Arguments{"--data", "unmarked"}, 1, "UTF-16");
  for (const char* name : {"data.txt", "data.jsonl"}) {
    write_file(work_ / name, "{\"text\": \"Latin-1's caf\xE9\"}\n");
    expect_refusal(quantize_ + Arguments{"--data", name}, 1, "not valid UTF-8");
  }
}

}  // namespace
}  // namespace ingot
