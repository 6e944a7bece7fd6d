// std::to_chars for _Float128, for hosts whose libstdc++ is older than GCC 13's. std::format refers
// to these three whatever it is given. Ingot never formats such a number, and libstdc++'s own
// member would bring 180 KB along. They go by their mangled names, since clang's tools lack the
// type.

#include <charconv>

namespace ingot {

#ifdef __aarch64__
using Quad = long double;  // It has the same format there, and is passed in the same way.
#else
using Quad = __float128;
#endif
using Result = std::to_chars_result;
using Form = std::chars_format;

Result quad_to_chars(char*, char*, Quad) asm("_ZSt8to_charsPcS_DF128_");
Result quad_to_chars(char*, char*, Quad, Form) asm("_ZSt8to_charsPcS_DF128_St12chars_format");
Result quad_to_chars(char*, char*, Quad, Form, int) asm("_ZSt8to_charsPcS_DF128_St12chars_formati");

Result quad_to_chars(char* first, char* last, Quad number) {
  return std::to_chars(first, last, static_cast<long double>(number));
}

Result quad_to_chars(char* first, char* last, Quad number, Form form) {
  return std::to_chars(first, last, static_cast<long double>(number), form);
}

Result quad_to_chars(char* first, char* last, Quad number, Form form, int precision) {
  return std::to_chars(first, last, static_cast<long double>(number), form, precision);
}

}  // namespace ingot
