#include <iostream>

#include "ptq/recipe.h"
#include "ptq/rtn.h"
#include "tools/cli/commands.h"
#include "tools/cli/inputs.h"
#include "tools/cli/outputs.h"
#include "tools/cli/progress_bar.h"

namespace ingot::cli {

Report run_quantize(const CommonFlags& common, const QuantizeFlags& flags) {
  const Scheme scheme = ptq::scheme_of(resolve_recipe(flags.recipe));
  const std::shared_ptr<Backend> backend = cpu::make_backend(common.cpu);
  check_output(flags.output, {flags.data, flags.recipe.file});
  const std::filesystem::path source = locate_model(common.model);
  check_output(flags.output, {source});
  if (flags.data || flags.calibration_windows) {
    std::cerr << "rtn needs no calibration, so " << flags.data.value_or("--calib-size")
              << " went unused.\n";
  }

  const Stopwatch watch;
  const runtime::ModelData model =
      ptq::round_to_nearest(load_float_model(source).data(), scheme, backend->threads(),
                            ProgressBar("rounding").callback());
  Report report = written_report(flags.output, save_model(model, flags.output), watch);
  report.json["scheme"] = scheme.name;
  return report;
}

}  // namespace ingot::cli
