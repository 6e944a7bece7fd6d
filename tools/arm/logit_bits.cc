// Prints a hash of each model's logits, so that two machines can be compared.
//
//   logit_bits ISA MODEL.ingot...
//
// ISA is a name that --isa takes, or "fastest". The first line names the kernels that ran.

#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <numeric>
#include <vector>

#include "runtime/cpu/backend.h"
#include "runtime/encoder.h"
#include "runtime/session.h"

namespace ingot {
namespace {

uint64_t hash_of(const Tensor& values, uint64_t seed) {
  require(std::ranges::all_of(values.values(), [](float value) { return std::isfinite(value); }),
          "a logit is not finite");
  return XXH3_64bits_withSeed(values.bytes().data(), values.bytes().size(), seed);
}

// Kernels differ with the number of tokens that they get at once.
uint64_t hash_of_language_model(const runtime::Model& model,
                                const std::shared_ptr<Backend>& backend) {
  runtime::Session session(model, {backend});
  uint64_t hash = 0;
  for (const int count : {37, 1, 2, 5, 1}) {
    std::vector<int32_t> tokens(count);
    std::iota(tokens.begin(), tokens.end(), count);
    hash = hash_of(session.feed_all(tokens), hash);
  }
  return hash;
}

uint64_t hash_of_encoder(const runtime::Model& model, const std::shared_ptr<Backend>& backend) {
  const runtime::Encoder encoder(model, {backend});
  const std::vector<std::string_view> texts = {"The fire spread from the old mill.", "Zürich"};
  switch (model.spec().task()) {
    case runtime::Task::kEmbed:
      return hash_of(encoder.embed(texts).values, 0);
    case runtime::Task::kClassify:
      return hash_of(encoder.classify(texts).values, 0);
    default:
      break;
  }
  uint64_t hash = 0;
  for (const std::vector<runtime::Span>& spans : encoder.tag(texts).spans) {
    for (const runtime::Span& span : spans)
      hash = XXH3_64bits_withSeed(&span.score, sizeof span.score, hash);
  }
  require(hash != 0, "it tags nothing, so there is no score to compare");
  return hash;
}

void print_hashes(std::string_view isa, std::span<char*> paths) {
  // Threads that wait by spinning are very slow under emulation.
  cpu::Options options = {.threads = 1};
  if (isa != "fastest") options.isa = cpu::isa_named(isa);
  const std::shared_ptr<Backend> backend = cpu::make_backend(options);
  std::cout << name_of(options.resolved_isa()) << '\n';
  for (const char* path : paths) {
    const runtime::Model model = runtime::Model::open(path);
    const uint64_t hash = with_subject(path, [&] {
      return model.spec().encoder ? hash_of_encoder(model, backend)
                                  : hash_of_language_model(model, backend);
    });
    std::cout << format("{:016x} {}\n", hash, path);
  }
}

}  // namespace
}  // namespace ingot

int main(int argc, char** argv) {
  try {
    ingot::require(argc > 2, "usage: logit_bits ISA MODEL.ingot...");
    ingot::print_hashes(argv[1], {argv + 2, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
