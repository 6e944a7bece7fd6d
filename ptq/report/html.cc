#include "ptq/report/html.h"

#include <utf8proc.h>

#include <cmath>
#include <cstdint>

#include "core/error.h"

namespace ingot::report {
namespace {

constexpr std::string_view kStyle = R"css(
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --text: #1b2230; --muted: #5b6576;
  --rule: #e0e4ea; --gray: #97a1b1; --blue: #2b6cd4; --orange: #d9680f; }
@media (prefers-color-scheme: dark) {
  :root { --page: #12151b; --card: #1b2029; --text: #e5e9f0; --muted: #9ba6b7;
    --rule: #303845; --gray: #707c8f; --blue: #67a3ff; --orange: #f5a04e; }
}
* { box-sizing: border-box; }
body { max-width: 68rem; margin: 0 auto; padding: 2rem clamp(.75rem, 3vw, 2rem);
  background: var(--page); color: var(--text); font: 15px/1.5 system-ui, sans-serif;
  overflow-wrap: anywhere; }
h1 { margin: 0; font-size: clamp(1.35rem, 4vw, 1.9rem); line-height: 1.25; }
h2 { margin: 2.25rem 0 .4rem; font-size: 1.2rem; }
h3 { margin: 0; font-size: .85rem; color: var(--muted); }
p { margin: .25rem 0 .75rem; color: var(--muted); }
b { color: var(--text); }
pre { margin: 0; white-space: pre-wrap; font: 13px/1.5 ui-monospace, monospace; }
summary { cursor: pointer; font-weight: 600; }
.card { margin-bottom: .75rem; padding: .9rem 1rem; background: var(--card);
  border: 1px solid var(--rule); border-radius: 10px; }
.grid { display: grid; gap: .75rem;
  grid-template-columns: repeat(auto-fit, minmax(min(17rem, 100%), 1fr)); }
.grid > .card { margin: 0; }
.scroll { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-size: 13px;
  font-variant-numeric: tabular-nums; }
th, td { padding: .35rem .5rem; text-align: right; white-space: nowrap; }
th { color: var(--muted); }
td { border-top: 1px solid var(--rule); }
table .text { text-align: left; }
)css";

bool is_hidden(int32_t character) {
  if (character == '\n' || character == '\t') return false;
  const utf8proc_property_t& property = *utf8proc_get_property(character);
  const bool reorders = (character >= 0x202A && character <= 0x202E) ||  // Embeddings, overrides.
                        (character >= 0x2066 && character <= 0x2069);    // Isolates.
  return reorders || property.category == UTF8PROC_CATEGORY_CC;
}

std::string_view entity(int32_t character) {
  switch (character) {
    case '&':
      return "&amp;";
    case '<':
      return "&lt;";
    case '>':
      return "&gt;";
    case '"':
      return "&quot;";
    case '\'':
      return "&#39;";
    default:
      return "";
  }
}

}  // namespace

std::string escape(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    if (text.starts_with("\r\n")) text.remove_prefix(1);
    const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
    int32_t character = 0;
    auto size = utf8proc_iterate(bytes, std::ssize(text), &character);
    if (size < 0) {
      out += ingot::format("\\x{:02X}", bytes[0]);
      size = 1;
    } else if (is_hidden(character)) {
      out += ingot::format("\\u{:04X}", character);
    } else {
      const std::string_view name = entity(character);
      out += name.empty() ? text.substr(0, size) : name;
    }
    text.remove_prefix(size);
  }
  return out;
}

std::string number(double value, std::string_view unit, int digits) {
  if (std::isnan(value)) return "n/a";
  if (std::isinf(value)) return value > 0 ? "∞" : "-∞";
  // 12345 reads better than 1.23e+04.
  const double magnitude = std::abs(value);
  if (magnitude >= std::pow(10, digits - 1) && magnitude < 1e6) {
    return ingot::format("{:.0f}{}", value, unit);
  }
  return ingot::format("{:.{}g}{}", value, digits, unit);
}

std::string page(std::string_view title, std::string_view style, std::string_view body) {
  return ingot::format(R"html(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{}</title>
<style>{}{}</style>
</head>
<body>
{}</body>
</html>
)html",
                       escape(title), kStyle, style, body);
}

}  // namespace ingot::report
