// A calculator whose every error is an exception, which destructors and other handlers see on its way.
// link: none
// flags: -O2
#include <cstdio>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace calc {
long cleanups;

struct Guard {
    ~Guard() { cleanups++; }
};

struct Node {
    virtual ~Node() = default;
    virtual long value() const = 0;
};
using Tree = std::unique_ptr<Node>;

struct Digit : Node {
    long digit;
    explicit Digit(char text) : digit(std::stol(std::string(1, text))) {}
    long value() const override { return digit; }
};

struct Operation : Node {
    char sign;
    Tree left, right;
    long value() const override {
        Guard guard;
        long one = left->value(), other = right->value();
        switch (sign) {
            case '+': return one + other;
            case '-': return one - other;
            case '*': return one * other % 1009;
            case '/': return other ? one / other : throw std::domain_error("division by zero");
            default: throw sign;
        }
    }
};

Tree parse(const std::string &text, size_t &at) {
    Guard guard;
    char next = text.at(at++);
    if (next > '/') return std::make_unique<Digit>(next);
    auto operation = std::make_unique<Operation>();
    operation->sign = next;
    try {
        operation->left = parse(text, at);
    } catch (const std::invalid_argument &) {
        std::throw_with_nested(std::runtime_error("bad operand"));
    }
    operation->right = parse(text, at);
    return operation;
}

std::string evaluate(const std::string &text) try {
    size_t at = 0;
    return std::to_string(parse(text, at)->value());
} catch (const std::exception &error) {
    return error.what();
}
}  // namespace calc

int main() {
    unsigned state = 1;
    for (int round = 0; round < 150; round++) {
        std::string text;
        while (text.size() < 9) text += "+-*/%+/00127x"[(state = state * 1103515245 + 12345) / 65536 % 13];
        try {
            puts(calc::evaluate(text).c_str());
        } catch (char sign) {
            printf("no operation %c\n", sign);
        }
    }
    printf("%ld cleanups\n", calc::cleanups);
}
