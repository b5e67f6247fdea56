/* Has a note and static probes. Prints the addresses of the note's descriptor and of a variable in
 * .bss, then waits for its input to end. */
#include <stdio.h>

extern const char descriptor[];
__asm__(".pushsection .note.test,\"a\",@note\n.balign 4\n.long 5,4,7\n.asciz \"test\"\n.balign 4\n"
        "descriptor: .ascii \"abcd\"\n.popsection");

char zeroed[1 << 16];
__attribute__((section(".probes"))) unsigned short semaphore = 0x1234;

__asm__(".pushsection .stapsdt.base,\"a\"\nprobe_base: .byte 0\n.popsection");
/* `stale` leaves the note as it would be had the file been moved by prelinking. */
#define PROBE(provider, name, semaphore, stale)                                               \
    __asm__ volatile("1: nop\n.pushsection .note.stapsdt,\"\",@note\n.balign 4\n"             \
                     ".long 8,3f-2f,3\n.asciz \"stapsdt\"\n"                                  \
                     "2: .quad 1b+" stale ",probe_base+" stale "," semaphore "\n"             \
                     ".asciz \"" provider "\",\"" name "\",\"\"\n3: .balign 4\n.popsection")

int main(void) {
    PROBE("shop", "query__start", "semaphore", "0");
    PROBE("shop", "query__start", "semaphore+64", "64");
    PROBE("shop", "done", "0", "0");
    PROBE("bank", "done", "0", "0");
    printf("%p %p\n", descriptor, zeroed + 60000);
    fflush(stdout);
    return getchar() != EOF;
}
