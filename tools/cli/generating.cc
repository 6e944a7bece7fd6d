#include "tools/cli/generating.h"

#include <unistd.h>

#include <iostream>

#include "qat/job/open_model.h"
#include "runtime/split.h"
#include "tools/cli/inputs.h"
#include "tools/cli/interrupt.h"
#include "tools/cli/report_text.h"

namespace ingot::cli {
namespace {

runtime::Session open_session(const CommonFlags& common, const GenerateFlags& flags,
                              const Mesh& mesh, const std::shared_ptr<Backend>& backend) {
  require(!flags.draft || !mesh.splits_model(), "--draft cannot go with a model that is split");
  runtime::Model model = qat::open_model(common.model, *common.job, flags.dtype);
  if (flags.adapter) model = qat::with_adapter(model, *flags.adapter);
  return runtime::Session(model, {.backend = backend,
                                  .context = flags.context,
                                  .cancelled = &interrupt_mark(),
                                  .shard = runtime::split_model(model.data(), mesh)});
}

}  // namespace

Generating::Generating(const CommonFlags& common, const GenerateFlags& flags,
                       int64_t usual_max_tokens)
    : is_quiet_(common.json),
      backend_(common.job->make_backend()),
      mesh_(common.job->make_mesh(backend_)),
      session_(open_session(common, flags, mesh_, backend_)) {
  const runtime::Model& model = session_.model();
  note_unused_dtype(flags.dtype, !model.data().is_quantized());
  if (flags.draft) {
    draft_.emplace(qat::open_model(*flags.draft, *common.job), runtime::SessionOptions{backend_});
  }
  options_ = {flags.max_tokens.value_or(usual_max_tokens),
              runtime::sampling_of(model.generation(), flags.sampling),
              flags.seed,
              {flags.lookup, draft_ ? &*draft_ : nullptr},
              flags.stop_strings};
}

runtime::TextCallback Generating::printer() const {
  return [is_quiet = is_quiet_, terminal = isatty(STDOUT_FILENO) != 0](std::string_view piece) {
    if (!is_quiet) std::cout << (terminal ? printable(piece) : piece) << std::flush;
    if (!std::cout) fail(ErrorCode::kIo, "cannot write to standard output");
  };
}

}  // namespace ingot::cli
