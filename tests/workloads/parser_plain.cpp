// With every call of the source.
// link: none
// flags: -O0
#include "parser.cpp"
