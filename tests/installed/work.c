/* Built against an installed ktau by `cargo xtask dist --check`. */
#include <ktau.h>
#include <unistd.h>

int main(void) {
    KTAU_SCOPE("work");
    for (int call = 0; call < 25; call++)
        getppid();
    return 0;
}
