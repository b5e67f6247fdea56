#include <unistd.h>

static volatile int sink;

namespace shop {
template <typename T> struct Cart {
    __attribute__((noipa)) void add(T) { sink = getppid(); }
    __attribute__((noipa)) ~Cart() { add(T()), sink = 0; }
};
}

int main() { shop::Cart<int> cart; }
