#pragma once

// Downloads models from the Hugging Face hub, into the cache that its Python libraries use.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string_view>

namespace ingot::hub {

// Called as a file's bytes arrive, and at least once a second while waiting for the hub, another
// process or a hash; `total` is 0 if there is no size to show. It may be empty. To cancel, throw:
// the exception reaches the caller unchanged, and a later download resumes.
using Progress = std::function<void(std::string_view file, int64_t done, int64_t total)>;

// Whether `text` has the form of a hub id: "name" or "owner/name". So do some relative paths, so
// look for a local file first.
bool is_model_id(std::string_view text);

enum class Files {
  kTokenizer,  // tokenizer.json, and whichever there are of the settings and chat templates.
  kModel,      // Also the weights. It needs a config.json, and can do without a tokenizer.json.
};

// Returns the folder that holds the files, all from one commit of the main branch. A PEFT adapter
// needs only its own two files, and its base model is not fetched. When the hub
// cannot be reached, or HF_HUB_OFFLINE is set, the cache serves. `check_config` runs before any
// weights are fetched, so that it can reject a model by throwing.
std::filesystem::path download_model(
    std::string_view id, Files files, const Progress& progress,
    const std::function<void(const std::filesystem::path& config_json)>& check_config = {});

}  // namespace ingot::hub
