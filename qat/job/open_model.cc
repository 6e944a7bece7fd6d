#include "qat/job/open_model.h"

#include "ptq/job/inputs.h"
#include "qat/checkpoint.h"
#include "runtime/cpu/thread_count.h"
#include "runtime/interchange/import/import.h"

namespace ingot::qat {

runtime::Model open_model(const std::string& name, const ptq::Job& job,
                          std::optional<DType> dtype) {
  const std::filesystem::path path = ptq::locate_model(name, job);
  const cpu::Options& cpu = job.machine().cpu;
  ThreadPool threads(cpu.threads == 0 ? cpu::default_thread_count() : cpu.threads, cpu.executor);
  if (is_checkpoint(path)) {
    auto saved = read_any_checkpoint(path);
    if (const auto* blocks = std::get_if<BlockCheckpoint>(&saved)) return result_of(*blocks);
    return result_of(std::get<Checkpoint>(saved), threads);
  }
  runtime::Model model = ptq::read_model(path, job, threads);
  if (!dtype || model.data().is_quantized()) return model;
  model.data().verify();
  return runtime::Model(model.data().with_float_type(*dtype));
}

runtime::Model with_adapter(const runtime::Model& model, const std::string& adapter) {
  runtime::AdapterData data = importing::is_importable(adapter)
                                  ? importing::read_peft_adapter(adapter, model.spec())
                                  : runtime::read_adapter_file(adapter);
  return with_subject(adapter, [&] { return model.with_adapter(std::move(data)); });
}

runtime::ModelInfo open_text_info(const std::string& name, const ptq::Job& job) {
  const auto fetch = [&](const std::string& id) {
    return ptq::fetch_model(id, job, /*only_text=*/true);
  };
  const std::filesystem::path path = fetch(name);
  if (importing::is_importable(path) && !is_checkpoint(path))
    return importing::read_text_info(path, fetch);
  const runtime::Model model = open_model(path, job);
  model.tokenizer();  // Fails if there is none.
  return model.data().info;
}

}  // namespace ingot::qat
