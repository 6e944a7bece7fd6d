#include "qat/checkpoint.h"
#include "qat/prepare.h"
#include "tools/cli/commands.h"
#include "tools/cli/machine.h"
#include "tools/cli/outputs.h"

namespace ingot::cli {

Report run_convert(const CommonFlags& common, const std::string& output) {
  const Stopwatch watch;
  check_output(output, {common.model});
  const std::shared_ptr<Backend> backend = make_backend(common);
  qat::Checkpoint checkpoint = qat::read_checkpoint(common.model);
  const runtime::Model model = qat::convert(checkpoint.model, backend->threads());
  return written_report(output, save_model(model.data(), output), watch);
}

}  // namespace ingot::cli
