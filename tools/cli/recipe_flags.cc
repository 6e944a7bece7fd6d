#include "tools/cli/recipe_flags.h"

#include "core/error.h"
#include "core/quant/scheme.h"
#include "ptq/recipe.h"

namespace ingot::cli {

ptq::Recipe checked_recipe(const RecipeFlags& flags, ptq::Recipe (*check)(ptq::Recipe),
                           ptq::Recipe base) {
  if (flags.file) base.MergeFrom(ptq::read_recipe(*flags.file));
  if (flags.scheme) {
    base.set_preset(*flags.scheme);
    base.clear_weights();
    base.clear_activations();
  }
  if (flags.weights || flags.activations) base.clear_preset();
  if (flags.weights) base.set_weights(*flags.weights);
  if (flags.activations) base.set_activations(*flags.activations);
  // A field of the file goes with the value that it depends on.
  if (flags.scheme) {
    const Scheme scheme = Scheme::preset(*flags.scheme);
    if (!scheme.has_few_bits()) base.clear_group_size();
    if (base.method().empty() && !flags.method && scheme.method != "smoothquant")
      base.clear_smoothing();
  }
  if ((flags.weights || flags.activations) && base.weights() != "int4") base.clear_group_size();
  if (flags.method && flags.method != "smoothquant") base.clear_smoothing();
  if (flags.observer && flags.observer != "percentile") base.clear_percentile();
  if (flags.group_size) base.set_group_size(*flags.group_size);
  if (flags.method) base.set_method(*flags.method);
  if (flags.observer) base.set_observer(*flags.observer);
  if (flags.kv_cache) {
    ptq::Rule* rule = base.add_rules();
    rule->set_layers("*");
    rule->set_kv_cache(*flags.kv_cache);
  }
  return flags.file ? with_subject(*flags.file, [&] { return check(base); }) : check(base);
}

}  // namespace ingot::cli
