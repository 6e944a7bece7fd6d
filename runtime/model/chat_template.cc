#include "runtime/model/chat_template.h"

#include <map>
#include <string>
#include <utility>

#include "core/io/file.h"
#include "core/io/limits.h"
#include "core/io/text_file.h"
#include "runtime/text/utf8.h"

namespace ingot::runtime {
namespace {

namespace fs = std::filesystem;
using Templates = std::map<std::string, std::string>;

constexpr const char* kDefault = "default";

Templates from_files(const fs::path& folder) {
  Templates templates;
  if (const fs::path path = folder / "chat_template.jinja"; is_present(path))
    templates[kDefault] = read_settings_file(path);
  std::error_code absent;
  for (const fs::path& path :
       fs::directory_iterator(folder / "additional_chat_templates", absent)) {
    if (path.extension() == ".jinja") templates[path.stem()] = read_settings_file(path);
  }
  return templates;
}

// One template, a list of named ones, or an object of them by name.
Templates from_config(const Json& stated) {
  Templates templates;
  if (stated.is_string()) {
    stated.get_to(templates[kDefault]);
    return templates;
  }
  for (auto entry = stated.begin(); entry != stated.end(); ++entry) {
    if (stated.is_object()) {
      entry->get_to(templates[entry.key()]);
    } else {
      entry->at("template").get_to(templates[entry->at("name").get<std::string>()]);
    }
  }
  return templates;
}

}  // namespace

void read_chat_templates(const fs::path& folder, const Json& tokenizer_config, ModelInfo& info) {
  Templates templates = from_files(folder);
  reading_json(folder.string() + ": chat_template", [&] {
    if (templates.empty() && tokenizer_config.contains("chat_template"))
      templates = from_config(tokenizer_config["chat_template"]);
    if (templates.empty()) return;
    info.chat_template = std::move(templates[kDefault]);
    templates.erase(kDefault);
    // These go into the manifest of an .ingot file, which is JSON.
    size_t bytes = 0;
    for (const auto& [name, source] : templates) {
      check_utf8(name);
      with_subject(name, [&] { check_utf8(source); });
      limits::check(bytes += name.size() + source.size(), limits::kNamedTemplateBytes,
                    "bytes of named templates");
    }
    info.named_chat_templates = std::move(templates);
  });
}

}  // namespace ingot::runtime
