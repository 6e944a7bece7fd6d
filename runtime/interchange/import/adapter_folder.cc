#include "runtime/interchange/import/adapter_folder.h"

#include <cmath>
#include <utility>

#include "core/io/file.h"
#include "core/io/json_file.h"
#include "runtime/interchange/import/adapter.h"
#include "runtime/interchange/import/naming.h"
#include "runtime/interchange/import/weight_files.h"
#include "runtime/model/config.h"

namespace ingot::importing {
namespace {

namespace fs = std::filesystem;

constexpr const char* kConfig = "adapter_config.json";
constexpr const char* kBaseKey = "base_model_name_or_path";

std::optional<fs::path> adapter_file_in(const fs::path& folder) {
  for (const char* name : {"adapter_model.safetensors", "adapter_model.bin"}) {
    if (is_present(folder / name)) return folder / name;
  }
  return std::nullopt;
}

std::string field_of(const fs::path& adapter, const char* key) {
  return read_json_file(adapter / kConfig, [&](const Json& json) {
    return runtime::Config(json).value<std::string>(key, "");
  });
}

// The path was written down from wherever the training ran, often a few folders above the adapter.
std::optional<fs::path> local_base_of(const fs::path& adapter) {
  fs::path name = field_of(adapter, kBaseKey);
  if (name.empty()) return std::nullopt;
  if (has_model_weights(name) && name != ".") return name;
  for (fs::path above = fs::absolute(adapter / "").lexically_normal().parent_path();;
       above = above.parent_path()) {
    if (has_model_weights(above / name)) return (above / name).lexically_normal();
    if (above == above.parent_path()) return std::nullopt;
  }
}

bool is_same_folder(const fs::path& first, const fs::path& second) {
  std::error_code ignored;  // Then they differ.
  return fs::equivalent(first, second, ignored);
}

// Some tools save the merged model beside the adapter, and some people put the base model there.
bool is_merged_already(const fs::path& folder, const Adapter& adapter, const TensorMap& weights,
                       const runtime::ModelSpec& spec, const Download& download,
                       ThreadPool& threads) {
  if (const std::optional<fs::path> base = base_if_found(folder, download)) {
    const TensorMap base_weights = unwrapped(read_weight_files(*base, spec.width));
    return adapter.share_in(weights, &base_weights, threads) > 0.5;
  }
  // Without the base there is only a sign, which is good enough to stop on and not to go by.
  // DoRA rescales the rows, which hides it.
  require(!adapter.uses_dora() && std::abs(adapter.share_in(weights, nullptr, threads) - 1) > 0.5,
          "its weights may hold the adapter already, and the base model that would tell, '{}', "
          "cannot be found. If they do, move the adapter's files away; if they do not, set {} in "
          "{} to \".\"",
          field_of(folder, kBaseKey), kBaseKey, kConfig);
  return false;
}

}  // namespace

std::optional<fs::path> adapter_folder_of(const fs::path& path) {
  const fs::path folder = folder_of(path);
  if (folder != path && !path.filename().string().starts_with("adapter_")) return std::nullopt;
  if (!is_present(folder / kConfig) && !adapter_file_in(folder)) return std::nullopt;
  return folder.empty() ? "." : folder;
}

fs::path named_base_of(const fs::path& adapter, const Download& download) {
  if (const std::optional<fs::path> local = local_base_of(adapter)) return *local;
  const std::string name = field_of(adapter, kBaseKey);
  try {
    if (name.empty() || !download) fail(ErrorCode::kNotFound, "no such folder holds a model");
    if (const std::string revision = field_of(adapter, "revision");
        !revision.empty() && revision != "main") {
      fail(ErrorCode::kUnsupported, "revision = \"{}\" is not supported; Ingot downloads main",
           revision);
    }
    return download(name);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kCancelled) throw;
    fail(
        error.code(),
        "{} is a PEFT adapter for '{}': {}. Set {} in its {} to the float model's folder or hub id",
        adapter.string(), name, error.what(), kBaseKey, kConfig);
  }
}

std::optional<fs::path> base_if_found(const fs::path& adapter, const Download& download) {
  try {
    return named_base_of(adapter, download);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kCancelled) throw;
    return std::nullopt;
  }
}

fs::path weights_folder_of(const fs::path& adapter, const Options& options) {
  if (has_model_weights(adapter)) return adapter;
  // What cannot be merged is refused before its base is downloaded.
  read_json_file(adapter / kConfig, [](const Json& json) { return AdapterConfig(json); });
  const fs::path configured = options.config ? fs::absolute(*options.config).parent_path() : "";
  const fs::path base = options.config && has_model_weights(configured)
                            ? configured
                            : named_base_of(adapter, options.download);
  if (adapter_folder_of(base)) {
    fail(ErrorCode::kUnsupported,
         "{} is an adapter for {}, which has an adapter itself; merge that one first, with `ingot "
         "export --format compressed-tensors`, and set {} to the result",
         adapter.string(), base.string(), kBaseKey);
  }
  return base;
}

runtime::AdapterData read_peft_adapter(const fs::path& path, const runtime::ModelSpec& spec) {
  const std::optional<fs::path> folder = adapter_folder_of(path);
  const std::optional<fs::path> file = folder ? adapter_file_in(*folder) : std::nullopt;
  if (!file) {
    fail(ErrorCode::kNotFound,
         "{} is no PEFT adapter, which has an adapter_model.safetensors or .bin", path.string());
  }
  AdapterConfig config =
      read_json_file(*folder / kConfig, [](const Json& json) { return AdapterConfig(json); });
  const TensorMap tensors = read_weight_files(*file, 0);
  return with_subject(path.string(),
                      [&] { return Adapter(std::move(config), tensors).apart(spec); });
}

TensorMap with_adapter(const fs::path& folder, const fs::path& weights_folder, TensorMap weights,
                       const runtime::ModelSpec& spec, const Download& download,
                       ThreadPool& threads, std::vector<std::string>& notes) {
  const bool is_beside = is_same_folder(folder, weights_folder);
  const auto as_they_are = [&] {
    notes.push_back(format("The weights in {} hold its adapter already.", folder.string()));
    return std::move(weights);
  };
  // torchtune, which always merges the weights that it saves, adds the adapter in its own naming.
  if (is_beside &&
      (is_present(folder / "adapter_model.pt") || is_present(folder / "adapter_0.pt"))) {
    weights = unwrapped(std::move(weights));
    return as_they_are();
  }
  AdapterConfig config =
      read_json_file(folder / kConfig, [](const Json& json) { return AdapterConfig(json); });
  // The state dict of a whole PeftModel is an adapter that replaces every tensor.
  const bool is_whole = is_beside && has_lora_tensors(weights);
  const std::optional<fs::path> file = adapter_file_in(folder);
  if (!file && !is_whole) {
    fail(ErrorCode::kNotFound, "{} has an {}, but neither adapter_model.safetensors nor .bin",
         folder.string(), kConfig);
  }
  const TensorMap tensors = is_whole ? std::exchange(weights, {}) : read_weight_files(*file, 0);
  return with_subject(format("the adapter in {}", folder.string()), [&] {
    const Adapter adapter(std::move(config), tensors);
    weights = unwrapped(std::move(weights));
    require(naming_of(weights) == Naming::kHuggingFace,
            "it needs a base model that has transformers' names");
    if (is_beside && !is_whole &&
        is_merged_already(folder, adapter, weights, spec, download, threads))
      return as_they_are();
    // A stored head that differs from the embedding unties the two.
    const auto head = weights.find(runtime::kHeadName + ".weight");
    const auto embedding = weights.find(runtime::kEmbeddingName + ".weight");
    const bool is_tied =
        spec.tied_head && (head == weights.end() || embedding == weights.end() ||
                           std::ranges::equal(head->second.bytes(), embedding->second.bytes()));
    TensorMap merged = adapter.merged_into(std::move(weights), is_tied, threads);
    notes.push_back(format("Merged the adapter in {} into the weights of {}.", folder.string(),
                           weights_folder.string()));
    return merged;
  });
}

}  // namespace ingot::importing
