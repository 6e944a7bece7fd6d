#pragma once

// Ways to run the same kernels more plainly. None changes a result on sound code, so one that cures
// a failure on some GPU points at its cause.

#include <string_view>

namespace ingot::cuda {

struct Switches {
  bool no_early_launch = false;  // A kernel starts only once those before it have ended.
  bool no_graphs = false;
  bool no_bulk_copies = false;  // sm_90 fills shared memory as sm_80 does.
  bool no_carve_out = false;    // The driver divides L1 and shared memory for each kernel anew.
  // A kernel that has waited for seconds at a barrier fails. A debugger or a sanitizer can be that
  // slow too, so it is for tests.
  bool bounded_waits = false;

  // From the fields' names, with commas between them.
  static Switches parse(std::string_view names);
  // Those that INGOT_CUDA_SWITCHES names.
  static Switches of_environment();
};

}  // namespace ingot::cuda
