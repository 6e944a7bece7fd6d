#include "tools/hub/hub.h"

#include <optional>
#include <string>
#include <system_error>
#include <utility>

#include "core/error.h"
#include "core/io/shard_index.h"
#include "tools/hub/cache.h"
#include "tools/hub/digest.h"
#include "tools/hub/partial_blob.h"
#include "tools/hub/remote.h"
#include "tools/hub/settings.h"

namespace ingot::hub {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxIdPartLength = 96;
constexpr const char* kConfig = "config.json";
constexpr const char* kTokenizer = "tokenizer.json";
constexpr const char* kWeights = "model.safetensors";
constexpr const char* kPyTorchWeights = "pytorch_model.bin";
constexpr const char* kAdapterConfig = "adapter_config.json";
constexpr const char* kAdapterWeights = "adapter_model.safetensors";

struct Request {
  std::string id;
  Files files;
  Progress progress;
  std::function<void(const fs::path&)> check_config;

  const char* first_file() const { return files == Files::kModel ? kConfig : kTokenizer; }
};

bool is_id_part(std::string_view part) {
  // "--" stands for the slash in the cache's folder names.
  return is_plain_name(part) && part.size() <= kMaxIdPartLength && !part.starts_with('-') &&
         !part.ends_with('-') && !part.ends_with('.') &&
         part.find("--") == std::string_view::npos && part.find("..") == std::string_view::npos;
}

// Puts a file into the snapshot, or returns false.
using Obtain = std::function<bool(const std::string& file)>;

// Obtains `weights`, whole or in shards. Returns the name of a missing shard, or `weights` itself
// if the repository has neither form.
std::optional<std::string> gather_weights(const std::string& weights, const fs::path& snapshot,
                                          const Obtain& obtain) {
  if (obtain(weights)) return std::nullopt;
  const std::string index = weights + ".index.json";
  if (!obtain(index)) return weights;
  for (const std::string& shard : read_shard_names(snapshot / index)) {
    if (!obtain(shard)) return shard;
  }
  return std::nullopt;
}

// Walks the files that a request needs. Returns the name of the first that it could not obtain.
std::optional<std::string> gather(const Request& request, const fs::path& snapshot,
                                  const Obtain& obtain) {
  const bool has_first_file = obtain(request.first_file());
  // A PEFT adapter may leave everything else to its base model.
  const bool is_adapter = obtain(kAdapterConfig);
  if (!has_first_file && !is_adapter) return request.first_file();
  if (has_first_file && request.files == Files::kModel && request.check_config)
    request.check_config(snapshot / kConfig);
  // These come first, so that a snapshot with all of its weights has them too.
  for (const char* name : {kConfig, "generation_config.json", kTokenizer, "tokenizer_config.json",
                           "special_tokens_map.json", "added_tokens.json"}) {
    obtain(name);
  }
  if (obtain("chat_template.jinja")) {
    // Only the hub's API lists a folder, and mirrors lack it. transformers documents these names.
    for (const char* name : {"tool_use", "rag"})
      obtain(format("additional_chat_templates/{}.jinja", name));
  }
  if (request.files == Files::kTokenizer) return std::nullopt;
  if (is_adapter) {
    if (!obtain(kAdapterWeights) && !obtain("adapter_model.bin")) return kAdapterWeights;
    // This marks the output of torchtune, whose weights hold the adapter already.
    obtain("adapter_model.pt");
  }
  auto missing = gather_weights(kWeights, snapshot, obtain);
  // Beside an adapter that has no config.json, a file of this name is only what training left.
  if (missing == kWeights && has_first_file) {
    missing = gather_weights(kPyTorchWeights, snapshot, obtain);
    if (missing == kPyTorchWeights) missing = kWeights;
  }
  if (missing == kWeights && is_adapter) return std::nullopt;
  return missing;
}

// Another commit, or another program, may have brought the same bytes.
bool has_blob(const Request& request, const RemoteFile& file, const ModelCache& cache) {
  std::error_code absent;
  return std::cmp_equal(fs::file_size(cache.blob(file.etag), absent), file.size) &&
         agrees_with_etag(cache.blob(file.etag), file.etag,
                          [&] { request.progress(file.name, 0, 0); });
}

void store(const Request& request, const RemoteFile& file, Remote& remote,
           const ModelCache& cache) {
  if (cache.has(file.commit, file.name)) return;
  const FileLock lock(cache.lock(file.etag), [&] { request.progress(file.name, 0, file.size); });
  if (cache.has(file.commit, file.name)) return;
  if (!has_blob(request, file, cache)) {
    PartialBlob blob(cache.blob(file.etag), file.size);
    remote.fetch(file, blob);
    blob.commit();
  }
  cache.link(file.commit, file.name, file.etag);
}

fs::path from_hub(const Request& request, const Settings& settings, const ModelCache& cache) {
  using enum RemoteFile::Presence;
  Remote remote(settings, request.id, request.progress, /*is_patient=*/!cache.main_commit());
  RemoteFile first = remote.look_up("main", request.first_file());
  if (first.presence != kPresent) {
    const bool may_be_no_model = first.presence == kNotServed;
    first = remote.look_up("main", kAdapterConfig);
    if (first.presence != kPresent) {
      throw HubError(
          ErrorCode::kNotFound,
          format("{} has no {} for {}{}", settings.endpoint, request.first_file(), request.id,
                 may_be_no_model ? ", or no such model"
                                 : "; if it holds GGUF files, name the model that they "
                                   "were made from"));
    }
  }
  store(request, first, remote, cache);

  const std::string& commit = first.commit;
  const auto missing = gather(request, cache.snapshot(commit), [&](const std::string& name) {
    if (cache.has(commit, name)) return true;
    if (cache.known_absent(commit, name)) return false;
    const RemoteFile file = remote.look_up(commit, name);
    if (file.presence == kAbsent) cache.remember_absent(commit, name);
    if (file.presence != kPresent) return false;
    if (file.commit != commit) {
      throw HubError(ErrorCode::kIo,
                     format("{} served {} of {} from commit {}, not {}", settings.endpoint, name,
                            request.id, file.commit, commit));
    }
    store(request, file, remote, cache);
    return true;
  });
  if (missing) {
    fail(ErrorCode::kNotFound, "{} has no {} for {}{}", settings.endpoint, *missing, request.id,
         missing == kWeights ? ", nor pytorch_model.bin, whole or in shards" : "");
  }
  // Last, so that an update which breaks off leaves the earlier commit in use.
  cache.set_main_commit(commit);
  return cache.snapshot(commit);
}

// `reason` says why the hub cannot serve.
fs::path from_cache(const Request& request, const ModelCache& cache, const Error& reason) {
  const auto commit = cache.main_commit();
  if (!commit) throw Error(reason);
  const auto missing = gather(request, cache.snapshot(*commit),
                              [&](const std::string& name) { return cache.has(*commit, name); });
  if (missing) {
    fail(reason.code(), "{}; the copy in {} lacks {}", reason.what(), cache.folder().string(),
         *missing);
  }
  return cache.snapshot(*commit);
}

}  // namespace

bool is_model_id(std::string_view text) {
  const size_t slash = text.find('/');
  if (text.ends_with(".git")) return false;
  if (slash == std::string_view::npos) return is_id_part(text);
  return is_id_part(text.substr(0, slash)) && is_id_part(text.substr(slash + 1));
}

fs::path download_model(std::string_view id, Files files, const Progress& progress,
                        const std::function<void(const fs::path&)>& check_config) {
  require(is_model_id(id), "'{}' is no hub id, which looks like distilbert/distilgpt2", id);
  const Request request{.id = std::string(id),
                        .files = files,
                        .progress = progress ? progress : [](std::string_view, int64_t, int64_t) {},
                        .check_config = check_config};
  const Settings settings = read_settings();
  const ModelCache cache(settings.cache, id);
  if (settings.offline) {
    return from_cache(
        request, cache,
        Error(ErrorCode::kNotFound, format("{} is not cached in {}, and HF_HUB_OFFLINE or "
                                           "TRANSFORMERS_OFFLINE forbids a download",
                                           id, settings.cache.string())));
  }
  try {
    return from_hub(request, settings, cache);
  } catch (const HubError& error) {
    return from_cache(request, cache, error);
  }
}

}  // namespace ingot::hub
