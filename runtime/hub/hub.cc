#include "runtime/hub/hub.h"

#include <optional>
#include <string>
#include <system_error>
#include <utility>

#include "core/error.h"
#include "core/io/file.h"
#include "core/io/shard_index.h"
#include "runtime/hub/cache.h"
#include "runtime/hub/digest.h"
#include "runtime/hub/partial_blob.h"
#include "runtime/hub/remote.h"
#include "runtime/hub/settings.h"
#include "runtime/model/sentence_modules.h"

namespace ingot::hub {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxIdPartLength = 96;
constexpr std::string_view kMain = "main";
constexpr const char* kConfig = "config.json";
constexpr const char* kTokenizer = "tokenizer.json";
constexpr const char* kWordPieces = "vocab.txt";  // All that older BERT models have.
constexpr const char* kWeights = "model.safetensors";
constexpr const char* kPyTorchWeights = "pytorch_model.bin";
constexpr const char* kAdapterConfig = "adapter_config.json";
constexpr const char* kAdapterWeights = "adapter_model.safetensors";

struct Request {
  std::string id;
  std::string revision;
  Files files;
  Progress progress;
  std::function<void(const fs::path&)> check_config;
  Note note;

  const char* first_file() const { return files == Files::kModel ? kConfig : kTokenizer; }
};

bool is_id_part(std::string_view part) {
  // "--" stands for the slash in the cache's folder names.
  return is_plain_name(part) && part.size() <= kMaxIdPartLength && !part.starts_with('-') &&
         !part.ends_with('-') && !part.ends_with('.') &&
         part.find("--") == std::string_view::npos && part.find("..") == std::string_view::npos;
}

bool is_repository(std::string_view text) {
  const size_t slash = text.find('/');
  if (text.ends_with(".git")) return false;
  if (slash == std::string_view::npos) return is_id_part(text);
  return is_id_part(text.substr(0, slash)) && is_id_part(text.substr(slash + 1));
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

// Obtains the files of sentence-transformers, if the model has them. Returns the name of one that
// is missing.
std::optional<std::string> gather_modules(const fs::path& snapshot, const Obtain& obtain) {
  if (!obtain(runtime::kModulesFile)) return std::nullopt;
  for (const char* name : runtime::kTransformerFiles) {
    if (obtain(name)) break;
  }
  obtain(runtime::kPromptsFile);
  for (const auto& [kind, folder] : runtime::read_sentence_modules(snapshot)) {
    if (!is_plain_name(folder)) continue;
    std::string config = format("{}/{}", folder, kConfig);
    if (!obtain(config) && (kind == "Pooling" || kind == "Dense")) return config;
    if (std::string weights = format("{}/{}", folder, kWeights);
        kind == "Dense" && !obtain(weights))
      return weights;
  }
  return std::nullopt;
}

// Walks the files that a request needs. Returns the name of the first that it could not obtain.
std::optional<std::string> gather(const Request& request, const fs::path& snapshot,
                                  const Obtain& obtain) {
  const bool has_first_file =
      obtain(request.first_file()) || (request.files == Files::kTokenizer && obtain(kWordPieces));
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
  if (!obtain(kTokenizer)) obtain(kWordPieces);
  if (obtain("chat_template.jinja")) {
    // Only the hub's API lists a folder, and mirrors lack it. transformers documents these names.
    for (const char* name : {"tool_use", "rag"})
      obtain(format("additional_chat_templates/{}.jinja", name));
  }
  if (request.files == Files::kTokenizer) return std::nullopt;
  if (auto missing = gather_modules(snapshot, obtain)) return missing;
  // Older GPTQ and AWQ models keep their settings in these.
  for (const char* name : {"quantize_config.json", "quant_config.json"}) obtain(name);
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

// Whether the cache has what a request needs of a commit. `may_lack` is asked about each other file
// that the request would take.
bool cache_suffices(Request request, const ModelCache& cache, const std::string& commit,
                    const std::function<bool(const std::string& file)>& may_lack) {
  request.check_config = nullptr;
  bool suffices = true;
  const auto obtain = [&](const std::string& name) {
    if (cache.has(commit, name)) return true;
    suffices = suffices && may_lack(name);
    return false;
  };
  try {
    return !gather(request, cache.snapshot(commit), obtain) && suffices;
  } catch (const Error&) {
    return false;  // A bad shard index in the cache must not stand in the way of an update.
  }
}

// One request, served by the hub or by the cache.
class Download {
 public:
  Download(Request request, const Settings& settings)
      : request_(std::move(request)),
        settings_(settings),
        cache_(settings.cache, request_.id),
        cached_commit_(cache_.commit_of(request_.revision)),
        has_copy_(cached_commit_ && cache_suffices(request_, cache_, *cached_commit_,
                                                   [](const std::string&) { return true; })) {}

  fs::path run() {
    if (is_pinned_and_whole()) return from_cache({ErrorCode::kNotFound, "a file has vanished"});
    if (settings_.offline) return offline();
    try {
      return from_hub();
    } catch (const NoAnswer& error) {
      // Once the hub has named a commit, only an earlier copy of that same commit may serve.
      if (hub_commit_ && (hub_commit_ != cached_commit_ || !has_copy_)) throw with_way_back(error);
      return from_cache_with_note(error, error.what());
    } catch (const HubError& error) {
      throw with_way_back(error);
    }
  }

 private:
  // Another program may have cached only some of a commit's files, so each one that is not there
  // must have been asked for.
  bool is_pinned_and_whole() const {
    const std::string& commit = request_.revision;
    return is_hash(commit) &&
           cache_suffices(request_, cache_, commit, [&](const std::string& name) {
             return cache_.known_absent(commit, name) ||
                    cache_.known_not_served(settings_.endpoint, commit, name);
           });
  }

  fs::path offline() const {
    const std::string cause = "HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE forbids a download";
    const std::string name =
        request_.revision == kMain ? request_.id : format("{}@{}", request_.id, request_.revision);
    return from_cache_with_note(
        {ErrorCode::kNotFound,
         format("{} is not cached in {}, and {}", name, settings_.cache.string(), cause)},
        cause);
  }

  // `reason` says why the hub cannot serve.
  fs::path from_cache(const Error& reason) const {
    if (!cached_commit_) throw Error(reason);
    const std::string& commit = *cached_commit_;
    const auto missing = gather(request_, cache_.snapshot(commit),
                                [&](const std::string& name) { return cache_.has(commit, name); });
    if (!missing) return cache_.snapshot(commit);
    if (!is_present(cache_.snapshot(commit))) throw Error(reason);
    fail(reason.code(), "{}; the copy in {} lacks {}", reason.what(), cache_.folder().string(),
         *missing);
  }

  fs::path from_cache_with_note(const Error& reason, std::string_view cause) const {
    fs::path snapshot = from_cache(reason);
    request_.note(format("Using the cached {}@{}: {}.", request_.id, *cached_commit_, cause));
    return snapshot;
  }

  Error with_way_back(const Error& error) const {
    if (!has_copy_ || hub_commit_ == cached_commit_ || is_hash(request_.revision)) return error;
    return {error.code(),
            format("{}; {}@{} runs the cached commit", error.what(), request_.id, *cached_commit_)};
  }

  fs::path from_hub() {
    Remote remote(settings_, request_.id, request_.progress, /*is_patient=*/!has_copy_);
    const RemoteFile first = look_up_first(remote);
    hub_commit_ = first.commit;
    store(first, remote);
    const auto missing =
        gather(request_, cache_.snapshot(first.commit),
               [&](const std::string& name) { return obtain(first.commit, name, remote); });
    if (missing) {
      throw HubError(
          ErrorCode::kNotFound,
          format("{} has no {} for {}{}", settings_.endpoint, *missing, request_.id,
                 missing == kWeights ? ", nor pytorch_model.bin, whole or in shards" : ""));
    }
    // Last, so that an update which breaks off leaves the earlier commit for offline use.
    cache_.set_commit_of(request_.revision, first.commit);
    return cache_.snapshot(first.commit);
  }

  // The reply also tells which commit the revision stands for.
  RemoteFile look_up_first(Remote& remote) const {
    using enum RemoteFile::Presence;
    RemoteFile first = remote.look_up(request_.revision, request_.first_file());
    if (first.presence == kPresent) return first;
    RemoteFile adapter = remote.look_up(request_.revision, kAdapterConfig);
    if (adapter.presence == kPresent) return adapter;
    if (request_.files == Files::kTokenizer) {
      RemoteFile pieces = remote.look_up(request_.revision, kWordPieces);
      if (pieces.presence == kPresent) return pieces;
    }
    const std::string lack =
        format("{} has no {} for {}", settings_.endpoint, request_.first_file(), request_.id);
    if (first.presence == kNotServed) {
      throw NoAnswer(
          {ErrorCode::kNotFound, format("{}, or no such model{}", lack,
                                        request_.revision == kMain ? "" : " or revision")});
    }
    throw HubError(ErrorCode::kNotFound,
                   lack + "; if it holds GGUF files, download one and name that file");
  }

  bool obtain(const std::string& commit, const std::string& name, Remote& remote) {
    using enum RemoteFile::Presence;
    if (cache_.has(commit, name)) return true;
    if (cache_.known_absent(commit, name)) return false;
    const RemoteFile file = remote.look_up(commit, name);
    if (file.presence == kAbsent) cache_.remember_absent(commit, name);
    if (file.presence == kNotServed) cache_.remember_not_served(settings_.endpoint, commit, name);
    if (file.presence != kPresent) return false;
    store(file, remote);
    return true;
  }

  void store(const RemoteFile& file, Remote& remote) {
    if (cache_.has(file.commit, file.name)) return;
    const FileLock lock(cache_.lock(file.etag),
                        [&] { request_.progress(file.name, 0, file.size); });
    if (cache_.has(file.commit, file.name)) return;
    if (!is_hash(file.etag) && !std::exchange(has_noted_no_hash_, true)) {
      request_.note(format("{} gives no hash for {} of {}, so such files are checked only by size.",
                           settings_.endpoint, file.name, request_.id));
    }
    if (!has_blob(file)) {
      PartialBlob blob(cache_.blob(file.etag), file.size);
      remote.fetch(file, blob);
      blob.commit();
    }
    cache_.link(file.commit, file.name, file.etag);
  }

  // Another commit, or another program, may have brought the same bytes.
  bool has_blob(const RemoteFile& file) const {
    const fs::path blob = cache_.blob(file.etag);
    std::error_code absent;
    return std::cmp_equal(fs::file_size(blob, absent), file.size) &&
           agrees_with_etag(blob, file.etag, [&] { request_.progress(file.name, 0, 0); });
  }

  Request request_;
  Settings settings_;
  ModelCache cache_;
  std::optional<std::string> cached_commit_;  // What the cache took the revision for at the start.
  bool has_copy_;                             // Whether that commit could serve the request.
  std::optional<std::string> hub_commit_;     // What the hub takes it for, once it has said.
  bool has_noted_no_hash_ = false;
};

// Goes by the names in an absolute path, the innermost first.
std::optional<Snapshot> snapshot_named_in(fs::path path) {
  for (; path.has_relative_path(); path = path.parent_path()) {
    const fs::path parent = path.parent_path();
    Snapshot snapshot{.id = id_of_folder(parent.parent_path().filename().string()),
                      .commit = path.filename().string()};
    if (parent.filename() == "snapshots" && is_repository(snapshot.id) && is_hash(snapshot.commit))
      return snapshot;
  }
  return std::nullopt;
}

}  // namespace

bool is_model_id(std::string_view text) {
  const size_t at = text.find('@');
  return is_repository(text.substr(0, at)) &&
         (at == std::string_view::npos || is_revision(text.substr(at + 1)));
}

fs::path download_model(std::string_view id, Files files, const Progress& progress,
                        const std::function<void(const fs::path&)>& check_config,
                        const Note& note) {
  require(is_model_id(id),
          "'{}' is no hub id, which looks like distilbert/distilgpt2 or distilbert/distilgpt2@main",
          id);
  const size_t at = id.find('@');
  Request request{.id = std::string(id.substr(0, at)),
                  .revision = std::string(at == std::string_view::npos ? kMain : id.substr(at + 1)),
                  .files = files,
                  .progress = progress ? progress : [](std::string_view, int64_t, int64_t) {},
                  .check_config = check_config,
                  .note = note ? note : [](std::string_view) {}};
  return Download(std::move(request), read_settings()).run();
}

void verify_weights(const fs::path& folder, const Progress& progress) {
  if (!fs::is_directory(folder) || !snapshot_at(folder)) return;
  gather({.files = Files::kModel}, folder, [&](const std::string& name) {
    const fs::path file = folder / name;
    if (!fs::exists(file)) return false;
    // People do edit the settings beside the weights.
    if (file.extension() != ".safetensors" && file.extension() != ".bin") return true;
    const fs::path blob = fs::canonical(file);
    if (!agrees_with_etag(blob, blob.filename().string(), [&] { progress(name, 0, 0); })) {
      fail(ErrorCode::kCorrupt,
           "{} does not have the hash that the hub gave for it. Delete {}, and it is fetched again",
           file.string(), blob.string());
    }
    return true;
  });
}

std::optional<Snapshot> snapshot_at(const fs::path& folder_or_file_in_it) {
  std::error_code ignored;
  const fs::path path = fs::absolute(folder_or_file_in_it, ignored);
  if (auto snapshot = snapshot_named_in(path.lexically_normal())) return snapshot;
  // A link may lead into the cache. A file's own link is not followed, since it ends in blobs/.
  const fs::path folder = fs::is_directory(path, ignored) ? path : path.parent_path();
  return snapshot_named_in(fs::canonical(folder, ignored));
}

}  // namespace ingot::hub
