#pragma once

// Text, numbers and the frame of a self-contained page.

#include <string>
#include <string_view>

namespace ingot::report {

// Any bytes, as text that is safe in an element or a quoted attribute. Tabs and line ends stay.
// Invalid UTF-8, other control characters and marks that reorder text are spelled out, as \xFF or
// \u202E, so that the reader sees them.
std::string escape(std::string_view text);

// About `digits` significant digits and then `unit`, or "n/a" for a NaN.
std::string number(double value, std::string_view unit = "", int digits = 3);

// `title` is text. `style` is added to the shared style sheet, and `body` is markup.
std::string page(std::string_view title, std::string_view style, std::string_view body);

}  // namespace ingot::report
