#include "runtime/cuda/switches.h"

#include <cstdlib>
#include <ranges>

#include "core/names.h"

namespace ingot::cuda {

Switches Switches::parse(std::string_view names) {
  constexpr Names<bool Switches::*, 5> kNames = {{{&Switches::no_early_launch, "no_early_launch"},
                                                  {&Switches::no_graphs, "no_graphs"},
                                                  {&Switches::no_bulk_copies, "no_bulk_copies"},
                                                  {&Switches::no_carve_out, "no_carve_out"},
                                                  {&Switches::bounded_waits, "bounded_waits"}}};
  Switches switches;
  for (const auto name : std::views::split(names, ',')) {
    if (!name.empty())
      switches.*value_in(kNames, {name.begin(), name.end()}, "entry of INGOT_CUDA_SWITCHES") = true;
  }
  return switches;
}

Switches Switches::of_environment() {
  const char* names = std::getenv("INGOT_CUDA_SWITCHES");
  return parse(names == nullptr ? "" : names);
}

}  // namespace ingot::cuda
