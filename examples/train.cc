// Fine-tunes a model on a text with QAT, in a loop of its own. qat.cc runs the whole job instead.
//
//   train MODEL_FOLDER TEXT OUTPUT

#include <fstream>
#include <iostream>
#include <sstream>

#include "tools/toolkit/toolkit.h"

int main(int argc, char** argv) try {
  using namespace ingot;
  if (argc != 4) {
    std::cerr << "Usage: train MODEL_FOLDER TEXT OUTPUT\n";
    return 2;
  }
  const std::string text = (std::ostringstream() << std::ifstream(argv[2]).rdbuf()).str();
  const std::vector<int32_t> tokens = runtime::Model::open(argv[1]).tokenizer().encode(text);

  auto model = qat::LanguageModel::load(argv[1]);
  qat::prepare(model, Scheme::preset("w4a8"));
  const auto backend = cpu::make_training_backend();
  constexpr int64_t kSteps = 8;
  qat::Trainer trainer(model, qat::text_batches(tokens, {.sequences = 2, .length = 32}), backend,
                       {.steps = kSteps, .learning_rate = 1e-4f});
  while (trainer.steps_done() < kSteps) std::cout << "Loss: " << trainer.step() << '\n';
  qat::convert(model, backend->forward().threads()).save(argv[3]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
