#include <algorithm>

#include "runtime/cuda/timing.h"
#include "tools/cli/commands.h"
#include "tools/cli/inputs.h"
#include "tools/cli/machine.h"
#include "tools/cli/speed.h"

namespace ingot::cli {

Report run_bench_model(const CommonFlags& common, const BenchFlags& flags) {
  const std::shared_ptr<Backend> backend = make_backend(common);
  const runtime::Model model =
      load_model(locate_model(common.model), backend->threads(), flags.dtype);
  note_unused_dtype(flags.dtype, !model.data().is_quantized());
  const int64_t room = model.spec().max_positions - flags.depth;
  const int64_t prefill = flags.prefill.value_or(std::min<int64_t>(512, room));
  const int64_t decode = flags.decode.value_or(std::min<int64_t>(64, room));
  require(room > 0 && std::max(prefill, decode) <= room,
          "--depth with --prefill or --decode passes the model's limit of {} tokens",
          model.spec().max_positions);

  Report report = {{{"threads", backend->threads().size()}, {"depth", flags.depth}}};
  if (Device* device = backend->device()) {
    report.json["gpu"] = cuda::name_of(*device);
    report.text = cuda::name_of(*device) + "\n";
  } else {
    const std::string_view isa = cpu::name_of(common.cpu.resolved_isa());
    report.json["isa"] = isa;
    report.text = format("{} threads, {}\n", backend->threads().size(), isa);
  }
  const auto measure = [&](const std::string& name, int64_t tokens, const auto& speed_of) {
    report.json[name + "_tokens"] = tokens;
    report.json[name + "_tokens_per_s"] = nullptr;
    if (tokens == 0) return;
    const double speed = speed_of(model, backend, SpeedTest{tokens, flags.depth, flags.repeats});
    report.json[name + "_tokens_per_s"] = speed;
    report.text += format("{:7} {:5} tokens {:9.1f} tokens/s\n", name, tokens, speed);
  };
  measure("prefill", prefill, prefill_speed);
  measure("decode", decode, decode_speed);
  return report;
}

}  // namespace ingot::cli
