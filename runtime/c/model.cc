#include <algorithm>
#include <vector>

#include "runtime/c/gpu.h"
#include "runtime/c/handles.h"
#include "runtime/cpu/backend.h"
#include "runtime/metadata.h"
#include "runtime/model/model_file.h"
#include "runtime/queries/query.h"

namespace {

using namespace ingot;
using namespace ingot::c_api;

cpu::Options backend_options(const ingot_model_options& options) {
  cpu::Options result = {.threads = options.threads};
  if (options.isa != nullptr) result.isa = cpu::isa_named(options.isa);
  if (options.executor != nullptr) {
    result.executor = [run = options.executor, user = options.user](int count, void (*task)(void*),
                                                                    void* argument) {
      const StandardFloats mode;  // The executor may change it.
      is_in_executor = true;
      run(user, count, task, argument);
      is_in_executor = false;
    };
  }
  return result;
}

template <class Read>
void open(const ingot_model_options* given, ingot_model** handle, const Read& read) {
  not_null(handle, "model");
  const ingot_model_options options =
      options_of(given, ingot_model_options INGOT_MODEL_OPTIONS_INIT,
                 offsetof(ingot_model_options, user) + sizeof(void*));
  const cpu::Options machine = backend_options(options);
  const std::string_view device = options.device == nullptr ? "cpu" : options.device;
  require(device == "cpu" || device == "cuda", "the device is cpu or cuda, not {}", device);
  auto opened =
      std::make_unique<ingot_model>(read(options.verify != 0), nullptr, options.log, options.user);
  opened->backend =
      device == "cpu" ? cpu::make_backend(machine) : gpu_backend_for(opened->model, options);
  open_encoder(*opened);
  opened->guide = runtime::guide_for(opened->model);
  const runtime::ModelInfo& info = opened->model.data().info;
  opened->log(format("Opened a {} model in {}. It runs {} kernels on {} threads.", info.spec.family,
                     info.scheme.empty() ? "float" : info.scheme,
                     device == "cpu" ? name_of(machine.resolved_isa()) : device,
                     opened->backend->threads().size()));
  *handle = opened.release();
}

}  // namespace

ingot_status ingot_model_open(const char* path, const ingot_model_options* options,
                              ingot_model** model) {
  return guarded([&] {
    const std::filesystem::path file = &not_null(path, "path");
    open(options, model, [&](bool verify) {
      std::error_code ignored;  // Reading the file reports it.
      if (verify && std::filesystem::is_directory(file, ignored))
        fail(ErrorCode::kUnsupported, "{} is a folder, which has no checksums to verify", path);
      return verify ? runtime::Model(runtime::read_model_file(file, true))
                    : runtime::Model::open(file);
    });
  });
}

ingot_status ingot_model_open_memory(const void* bytes, size_t size,
                                     const ingot_model_options* options, ingot_model** model) {
  return guarded([&] {
    const auto file = array_of(static_cast<const std::byte*>(bytes), size, "bytes");
    open(options, model,
         [&](bool verify) { return runtime::Model(runtime::view_model_file(file, verify)); });
  });
}

ingot_status ingot_model_open_adapter(const ingot_model* base, const char* path,
                                      ingot_model** model) {
  return guarded([&] {
    ingot_model*& handle = not_null(model, "model");
    auto adapted = std::make_unique<ingot_model>(not_null(base, "base"));
    const std::filesystem::path file = &not_null(path, "path");
    std::error_code ignored;  // Reading the file reports it.
    if (std::filesystem::is_directory(file, ignored)) {
      fail(ErrorCode::kUnsupported,
           "{} is a folder; `ingot convert --adapter-for` makes a file of a PEFT adapter", path);
    }
    adapted->model = base->model.with_adapter(runtime::read_adapter_file(file));
    handle = adapted.release();
  });
}

ingot_status ingot_model_metadata(const ingot_model* model, const char* key, char* value,
                                  size_t capacity, size_t* count) {
  return guarded([&] {
    const std::span<char> target = array_of(value, capacity, "value");
    const Json facts = runtime::metadata_of(not_null(model, "model").model);
    const auto found = key == nullptr ? facts.end() : facts.find(std::string(key));
    if (key != nullptr && found == facts.end())
      fail(ErrorCode::kNotFound, "no fact has the key '{:.60}'", key);
    const Json& fact = key == nullptr ? facts : *found;
    const std::string text = fact.is_string()
                                 ? fact.get<std::string>()
                                 : fact.dump(-1, ' ', false, Json::error_handler_t::replace);
    report_size(text.size() + 1, capacity, count);
    std::copy_n(text.c_str(), text.size() + 1, target.begin());
  });
}

void ingot_model_close(ingot_model* model) { delete model; }

size_t ingot_model_vocabulary_size(const ingot_model* model) {
  return model == nullptr ? 0 : model->model.spec().vocabulary;
}

size_t ingot_model_max_context(const ingot_model* model) {
  return model == nullptr ? 0 : model->model.spec().max_positions;
}

ingot_task ingot_model_task(const ingot_model* model) {
  static_assert(static_cast<int>(runtime::Task::kEmbed) == INGOT_TASK_EMBED &&
                static_cast<int>(runtime::Task::kClassify) == INGOT_TASK_CLASSIFY &&
                static_cast<int>(runtime::Task::kTag) == INGOT_TASK_TAG);
  return model == nullptr ? INGOT_TASK_GENERATE
                          : static_cast<ingot_task>(model->model.spec().task());
}

ingot_status ingot_tokenize(const ingot_model* model, const char* text, size_t size, uint32_t flags,
                            int32_t* tokens, size_t capacity, size_t* count) {
  return guarded([&] {
    require(flags <= (INGOT_TOKENIZE_START | INGOT_TOKENIZE_SPECIAL), "the flags {} are unknown",
            flags);
    const std::span<int32_t> target = array_of(tokens, capacity, "tokens");
    const std::vector<int32_t> ids =
        not_null(model, "model")
            .model.tokenizer()
            .encode(text_of(text, size, "text"),
                    {.post_process = (flags & INGOT_TOKENIZE_START) != 0,
                     .parse_special = (flags & INGOT_TOKENIZE_SPECIAL) != 0});
    report_size(ids.size(), capacity, count);
    std::ranges::copy(ids, target.begin());
  });
}

ingot_status ingot_detokenize(const ingot_model* model, const int32_t* tokens, size_t size,
                              char* text, size_t capacity, size_t* count) {
  return guarded([&] {
    const runtime::Model& opened = not_null(model, "model").model;
    const std::span<char> target = array_of(text, capacity, "text");
    const std::span<const int32_t> ids = array_of(tokens, size, "tokens");
    if (!ids.empty()) opened.transformer().check(ids, 0, INT64_MAX);
    const std::string decoded = opened.tokenizer().decode(ids);
    report_size(decoded.size(), capacity, count);
    std::ranges::copy(decoded, target.begin());
  });
}
