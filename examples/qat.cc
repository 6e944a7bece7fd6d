// qat MODEL OUTPUT: writes the file that `ingot qat MODEL -o OUTPUT` does.
#include <iostream>

#include "tools/toolkit/toolkit.h"

int main(int argc, char** argv) try {
  ingot::require(argc == 3, "Usage: qat MODEL OUTPUT");
  const ingot::qat::Result result = ingot::qat::run({.model = argv[1], .output = argv[2]});
  std::cout << result.comparison.verdict() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
