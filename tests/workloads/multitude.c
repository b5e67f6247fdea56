// Has the functions f0 to f2999, and calls each once for every line of input.
// link: none
#include "workload.h"

#define FUNCTIONS 3000

// The assembler makes them much sooner than the compiler would.
__asm__(".macro function number\n.text\n.type f\\number, @function\nf\\number: nop\nret\n.size f\\number, . - f\\number\n"
        ".data\n.quad f\\number\n.endm\n"
        ".pushsection .data\n.balign 8\nevery_function:\n.altmacro\n.set count, 0\n"
        ".rept 3000\nfunction %count\n.set count, count + 1\n.endr\n.noaltmacro\n.popsection");
extern void (*every_function[FUNCTIONS])(void);

int main(void) {
    for (say("ready"); await_line() >= 0; say("done"))
        for (int index = 0; index < FUNCTIONS; index++) every_function[index]();
}
