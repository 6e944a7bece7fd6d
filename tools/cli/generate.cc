#include <iostream>

#include "tools/cli/commands.h"
#include "tools/cli/stopwatch.h"
#include "tools/cli/token_ids.h"
#include "tools/cli/writer.h"

namespace ingot::cli {

Report run_generate(const CommonFlags& common, const GenerateFlags& flags) {
  Writer writer(common, flags);
  const Mesh& mesh = writer.mesh();
  if (mesh.replicas->rank() != 0) return {};
  if (mesh.replicas->size() > 1) {
    std::cerr << format(
        "One text is work for one copy of the model, so {} of the {} ranks are idle. "
        "--pipeline-parallel and --tensor-parallel split it among more.\n",
        mesh.all->size() - mesh.own_replica->size(), mesh.all->size());
  }
  runtime::Session& session = writer.session();
  const runtime::Model& model = session.model();
  const std::vector<int32_t> prompt =
      flags.prompt_tokens.empty() ? model.tokenizer().encode(flags.prompt) : flags.prompt_tokens;
  const Stopwatch watch;
  const runtime::Generation result = session.generate(prompt, writer.options(), writer.printer());
  if (!common.json && result.stop_reason == runtime::StopReason::kContextFull) {
    std::cerr << "\nThe context is full, at " << session.length() << " tokens.\n";
  }
  if (result.textless_tokens > 0) {
    std::cerr << format(
        "\n{} of the tokens have no text: the embedding has {} rows, and the tokenizer only {} "
        "tokens. Were tokens added to it in training, and not saved?\n",
        result.textless_tokens, model.spec().vocabulary, model.tokenizer().size());
  }
  return {{{"text", result.text},
           {"tokens", result.tokens},
           {"stop_reason", name_of(result.stop_reason)},
           {"seconds", watch.seconds()},
           {"guessed_tokens", result.guessed_tokens},
           {"right_guesses", result.right_guesses}},
          (model.has_tokenizer() ? "" : token_ids_text(result.tokens)) + "\n"};
}

}  // namespace ingot::cli
