// With a hook in every call of the source.
// link: shared
// flags: -O0 -finstrument-functions
#include "parser.cpp"
