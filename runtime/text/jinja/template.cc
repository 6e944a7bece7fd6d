#include "runtime/text/jinja/template.h"

#include "core/error.h"
#include "runtime/text/jinja/printing.h"
#include "runtime/text/jinja/syntax.h"
#include "runtime/text/utf8.h"

namespace ingot::runtime::jinja {
namespace {

[[noreturn]] void fail_at(int line, const Error& error) {
  fail(error.code(), "line {} of the template: {}", line, error.what());
}

}  // namespace

Template::Template(std::string_view source) {
  if (std::ssize(source) > kSourceBytes) past_limit(kSourceBytes, "bytes for a template");
  try {
    check_utf8(source);
  } catch (const Error& error) {
    malformed("the template: {}", error.what());
  }
  auto tree = std::make_shared<Tree>();
  int line = 1;
  try {
    parse(source, *tree, line);
    resolve_names(*tree, line);
  } catch (const Error& error) {
    fail_at(line, error);
  }
  tree_ = std::move(tree);
}

Text Template::render(const Value& variables, const std::tm& now) const {
  expect(variables, Kind::kDict);
  int line = 1;
  try {
    return interpret(*tree_, variables, now, line);
  } catch (const Error& error) {
    fail_at(line, error);
  }
}

bool Template::mentions(std::string_view name) const {
  return tree_->globals.find(own_string(name)) != nullptr;
}

std::string format_time(std::string_view pattern, const std::tm& time) {
  String text;
  print_time(String(std::string(pattern), 0), time, text);
  return text.take().bytes;
}

}  // namespace ingot::runtime::jinja
