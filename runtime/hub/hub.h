#pragma once

// Downloads models from the Hugging Face hub, into the cache that its Python libraries use.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace ingot::hub {

// Called as a file's bytes arrive, and at least once a second while waiting for the hub, another
// process or a hash; `total` is 0 if there is no size to show. It may be empty. To cancel, throw:
// the exception reaches the caller unchanged, and a later download resumes.
using Progress = std::function<void(std::string_view file, int64_t done, int64_t total)>;

// Receives a sentence for the user, without a newline: that the cache served in the hub's place, or
// that a file had no hash to check. It may be empty.
using Note = std::function<void(std::string_view line)>;

// Whether `text` has the form of a hub id: "name" or "owner/name", perhaps followed by "@" and a
// branch, tag or commit. So do some relative paths, so look for a local file first.
bool is_model_id(std::string_view text);

enum class Files {
  kTokenizer,  // tokenizer.json or vocab.txt, and whichever there are of the settings and chat
               // templates.
  kModel,      // Also the weights. It needs a config.json, and can do without a tokenizer.json.
};

// Returns the folder that holds the files, all from one commit of the id's revision, or of the main
// branch. A PEFT adapter needs only its own two files, and its base model is not fetched.
// `check_config` runs before any weights are fetched, so that it can reject a model by throwing.
//
// If the hub does not say which commit is current, or HF_HUB_OFFLINE is set, the cache serves and
// `note` says so. Once the hub has named a commit, no other is returned. A full commit that is
// wholly cached needs no request.
std::filesystem::path download_model(
    std::string_view id, Files files, const Progress& progress,
    const std::function<void(const std::filesystem::path& config_json)>& check_config = {},
    const Note& note = {});

// Fails if the folder is a snapshot in a Hugging Face cache, and one of the files of weights that a
// download would take no longer has the hash that names its blob. It makes no request.
void verify_weights(const std::filesystem::path& folder, const Progress& progress);

struct Snapshot {
  std::string id;
  std::string commit;
};

// The model and commit that a path belongs to, if it lies in a Hugging Face cache's
// models--OWNER--NAME/snapshots/COMMIT. It makes no request.
std::optional<Snapshot> snapshot_at(const std::filesystem::path& folder_or_file_in_it);

}  // namespace ingot::hub
