#include "runtime/interchange/import/weight_files.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <string>
#include <vector>

#include "core/io/file.h"
#include "core/io/pytorch_file.h"
#include "core/io/safetensors.h"
#include "core/names.h"
#include "runtime/interchange/gguf/contents.h"
#include "runtime/interchange/import/import.h"
#include "runtime/model/hugging_face.h"

namespace ingot::importing {
namespace {

namespace fs = std::filesystem;

constexpr std::array kUsualNames = {"model.safetensors", "pytorch_model.bin",
                                    "consolidated.safetensors"};

bool has_safetensors_extension(const fs::path& file) {
  return lower_case(file.extension().string()) == ".safetensors";
}

TensorMap read_one(const fs::path& file) {
  return has_pytorch_extension(file) ? read_pytorch_file(file) : read_safetensors(file).tensors;
}

// Layers whose outputs are summed are cut by columns, as the embedding was before Llama 3.
bool is_cut_by_columns(const std::string& name, const Tensor& slice, int64_t width) {
  return name.ends_with(".wo.weight") || name.ends_with(".w2.weight") ||
         (name == "tok_embeddings.weight" && slice.columns() != width);
}

TensorMap joined(const std::vector<TensorMap>& slices, int64_t width) {
  const int64_t count = std::ssize(slices);
  TensorMap tensors = slices.front();
  for (auto& [name, whole] : tensors) {
    if (whole.shape().size() != 2) continue;  // Each slice holds all of a norm.
    const Tensor first = whole;
    require(is_float(first.dtype()), "tensor {} is quantized, so its slices cannot be joined",
            name);
    const bool by_columns = is_cut_by_columns(name, first, width);
    whole = Tensor::empty(first.dtype(), by_columns ? Shape{first.rows(), first.columns() * count}
                                                    : Shape{first.rows() * count, first.columns()});
    const int64_t row_bytes = first.columns() * size_of(first.dtype());
    for (int64_t i = 0; i < count; ++i) {
      const auto found = slices[i].find(name);
      if (found == slices[i].end() || found->second.shape() != first.shape() ||
          found->second.dtype() != first.dtype()) {
        fail(ErrorCode::kCorrupt, "tensor {} of slice {} does not match that of slice 0", name, i);
      }
      for (int64_t row = 0; row < first.rows(); ++row) {
        const int64_t place = by_columns ? row * count + i : i * first.rows() + row;
        std::ranges::copy(found->second.bytes().subspan(row * row_bytes, row_bytes),
                          whole.bytes().begin() + place * row_bytes);
      }
      found->second.release_pages();
    }
  }
  return tensors;
}

// What a Trainer or an adapter leaves beside a model's weights.
bool is_training_state(const fs::path& file) {
  constexpr auto kStarts =
      std::to_array<std::string_view>({"adapter_", "optimizer", "recipe_state", "rng_state",
                                       "scaler", "scheduler", "training_args"});
  return std::ranges::any_of(
      kStarts, [&](std::string_view start) { return file.filename().string().starts_with(start); });
}

std::vector<fs::path> files_in(const fs::path& folder, bool (*is_wanted)(const fs::path&)) {
  std::vector<fs::path> files;
  std::error_code ignored;  // A folder that cannot be listed has no files.
  for (const fs::path& file : fs::directory_iterator(folder, ignored)) {
    if (is_wanted(file) && !is_training_state(file)) files.push_back(file);
  }
  std::ranges::sort(files);
  return files;
}

std::optional<fs::path> only_one_of(const fs::path& folder, const std::vector<fs::path>& files) {
  if (files.empty()) return std::nullopt;
  if (files.size() > 1) {
    fail(ErrorCode::kInvalidArgument,
         "{} has several files of weights, such as {} and {}; name one", folder.string(),
         files[0].filename().string(), files[1].filename().string());
  }
  return files.front();
}

fs::path only_weights_file(const fs::path& folder) {
  std::vector<fs::path> files = files_in(folder, [](const fs::path& file) {
    return has_pytorch_extension(file) && is_importable(file);
  });
  if (files.empty()) {
    files = files_in(folder, [](const fs::path& file) {
      return has_safetensors_extension(file) && is_importable(file);
    });
  }
  if (const std::optional<fs::path> file = only_one_of(folder, files)) return *file;
  fail(ErrorCode::kNotFound, "{} has no model.safetensors, no index of shards and no PyTorch file",
       folder.string());
}

TensorMap gathered(const std::vector<fs::path>& shards) {
  TensorMap tensors;
  for (const fs::path& shard : shards) tensors.merge(read_one(shard));
  return tensors;
}

// A shard such as model-00001-of-00002.safetensors stands for all that its index lists.
std::vector<fs::path> with_other_shards(const fs::path& file) {
  if (file.filename().string().find("-of-") == std::string::npos) return {file};
  for (const char* name : kUsualNames) {
    std::vector<fs::path> shards = runtime::whole_or_shards(file.parent_path() / name);
    if (std::ranges::count(shards, file) > 0) return shards;
  }
  return {file};
}

std::vector<TensorMap> read_slices(const fs::path& folder) {
  std::vector<TensorMap> slices;
  const auto next = [&] { return folder / format("consolidated.{:02}.pth", slices.size()); };
  while (is_present(next())) slices.push_back(read_pytorch_file(next()));
  return slices;
}

}  // namespace

bool has_pytorch_extension(const fs::path& file) {
  const std::string extension = lower_case(file.extension().string());
  return extension == ".pt" || extension == ".pth" || extension == ".ckpt" || extension == ".bin";
}

bool is_importable(const fs::path& path) {
  std::error_code ignored;  // Reading the file reports it.
  if (fs::is_directory(path, ignored) || gguf::is_gguf(path)) return true;
  // An .ingot file may have any name.
  if (has_safetensors_extension(path)) {
    try {
      return !read_safetensors(path).metadata.contains("ingot.manifest");
    } catch (const Error&) {
      // Its configuration may explain that, as it does for a quantizer's own type of tensor.
      return is_present(path) && is_present(path.parent_path() / "config.json");
    }
  }
  if (!has_pytorch_extension(path)) return false;
  // The length of a safetensors header is followed by JSON.
  std::array<char, 10> start = {};
  std::ifstream(path, std::ios::binary).read(start.data(), start.size());
  return !std::string_view(start.data(), start.size()).ends_with(std::string_view("\0{\"", 3));
}

fs::path folder_of(const fs::path& checkpoint) {
  std::error_code ignored;  // Reading the file reports it.
  return fs::is_directory(checkpoint, ignored) ? checkpoint : checkpoint.parent_path();
}

bool has_model_weights(const fs::path& folder) {
  return std::ranges::any_of(kUsualNames, [&](const std::string& name) {
    return is_present(folder / name) || is_present(folder / (name + ".index.json"));
  });
}

std::optional<fs::path> gguf_file_of(const fs::path& checkpoint) {
  if (gguf::is_gguf(checkpoint)) return checkpoint;
  if (!files_in(checkpoint, [](const fs::path& file) {
         return (has_pytorch_extension(file) || has_safetensors_extension(file)) &&
                !gguf::is_gguf(file);
       }).empty()) {
    return std::nullopt;
  }
  return only_one_of(checkpoint, files_in(checkpoint, [](const fs::path& file) {
                       return gguf::is_gguf(file) && gguf::first_part_of(file) == file;
                     }));
}

TensorMap read_weight_files(const fs::path& path, int64_t width) {
  std::error_code ignored;  // Reading the file reports it.
  if (!fs::is_directory(path, ignored)) {
    if (path.filename() != "consolidated.00.pth" || !is_present(path))
      return gathered(with_other_shards(path));
    const std::vector<TensorMap> slices = read_slices(path.parent_path());
    return slices.size() == 1 ? slices.front() : joined(slices, width);
  }
  for (const char* name : kUsualNames) {
    const std::vector<fs::path> files = runtime::whole_or_shards(path / name);
    if (!files.empty()) return gathered(files);
  }
  const fs::path first_slice = path / "consolidated.00.pth";
  return read_weight_files(is_present(first_slice) ? first_slice : only_weights_file(path), width);
}

}  // namespace ingot::importing
