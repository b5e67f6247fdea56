// Scopes and allocation counts in C++.
//
//     cmake -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build && sudo ktaud -- build/stages
#define KTAU_DEFINE_NEW
#include <ktau_new.h>
#include <unistd.h>

#include <memory>
#include <string>
#include <vector>

struct Image {
    std::vector<char> pixels;

    void load(size_t bytes) {
        KTAU_FUNCTION();
        pixels = std::vector<char>(bytes);
    }
};

static void run_stage(const std::string &name) {
    ktau::Scope scope(name.c_str(), KTAU_KIND_WRAPPER);
    std::unique_ptr<char[]> table(KTAU_NEW char[5000]);
    getppid();
}

int main() {
    Image image;
    for (int round = 0; round < 3; round++) {
        image.load(1000);
        run_stage("stage " + std::to_string(round % 2));
    }
    // Regions of one name are merged, unless they ask not to be.
    { KTAU_SCOPE_WITH("flush", KTAU_SEPARATE); }
    { KTAU_SCOPE_WITH("flush", KTAU_SEPARATE); }
}
