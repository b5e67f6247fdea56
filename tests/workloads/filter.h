// Puts the calling thread under a seccomp filter.
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>

#include "workload.h"

static void install_filter(const int *calls, size_t count, unsigned listed, unsigned otherwise) {
    struct sock_filter code[64] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
    unsigned short length = 1;
    for (size_t index = 0; index < count; index++)
        code[length++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, calls[index], count - index, 0);
    code[length++] = (struct sock_filter)BPF_STMT(BPF_RET, otherwise);
    code[length++] = (struct sock_filter)BPF_STMT(BPF_RET, listed);
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){length, code}) == 0);
}
