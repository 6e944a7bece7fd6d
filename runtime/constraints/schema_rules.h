#pragma once

#include <string>

#include "core/io/record_json.h"
#include "runtime/constraints/ebnf.h"
#include "runtime/constraints/notation.h"

namespace ingot::runtime {

// Each adds the rules that it needs, and returns an expression. An object's properties come in the
// schema's order, and white space is bounded. They fail if no value fits, and name any keyword that
// cannot be enforced.

std::string json_expression(const RecordJson& schema, ebnf::Rules& rules);
// Only the objects that fit.
std::string arguments_expression(const RecordJson& schema, const ArgumentStyle& style,
                                 ebnf::Rules& rules);

}  // namespace ingot::runtime
