// Writes the tiny Llama in f32 to the file that it is given. A long prompt then goes through
// oneDNN.

#include <iostream>

#include "runtime/model.h"

int main(int argc, char** argv) try {
  using ingot::runtime::Model;
  if (argc != 2) return 2;
  Model(Model::open("testdata/tiny_llama").data().with_float_type(ingot::DType::kF32))
      .save(argv[1]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
