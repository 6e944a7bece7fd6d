#include "runtime/model/sentence_modules.h"

#include "core/io/file.h"
#include "core/io/json.h"
#include "core/io/limits.h"
#include "core/io/text_file.h"

namespace ingot::runtime {

std::vector<SentenceModule> read_sentence_modules(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / kModulesFile;
  if (!is_present(path)) return {};
  const std::string text = read_settings_file(path);
  return reading_json(path.string(), [&] {
    // The file is a list, and the parser with our limits takes objects.
    const Json file = parse_json_object(format("{{\"modules\": {}}}", text));
    limits::check(file["modules"].size(), limits::kLayers, "modules");
    std::vector<SentenceModule> modules;
    for (const Json& entry : file["modules"].get_ref<const Json::array_t&>()) {
      const auto type = entry.at("type").get<std::string>();
      const auto place = entry.at("path").get<std::string>();
      if (place.starts_with('.') ||
          place.find_first_of(std::string_view("/\\\0", 3)) != std::string::npos)
        fail(ErrorCode::kCorrupt, "the path {:.80} is not the name of a folder beside it",
             entry["path"].dump());
      modules.push_back({type.substr(type.rfind('.') + 1), place});
    }
    return modules;
  });
}

}  // namespace ingot::runtime
