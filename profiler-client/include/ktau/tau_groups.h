/* TAU's groups. A timer is recorded while any bit of its group is enabled. */

#ifndef KTAU_TAU_GROUPS_H
#define KTAU_TAU_GROUPS_H

#include "tau_library.h"

#define TAU_DEFAULT 0xffffffffUL
#define TAU_MESSAGE 0x1UL
#define TAU_IO 0x10UL
#define TAU_UTILITY 0x200UL
#define TAU_COMMUNICATION 0x4000UL
#define TAU_USER 0x80000000UL
#define TAU_USER0 TAU_USER
#define TAU_USER1 (TAU_USER >> 1)
#define TAU_USER2 (TAU_USER >> 2)
#define TAU_USER3 (TAU_USER >> 3)
#define TAU_USER4 (TAU_USER >> 4)
#define TAU_GROUP_0 (TAU_USER >> 0)
#define TAU_GROUP_1 (TAU_USER >> 1)
#define TAU_GROUP_2 (TAU_USER >> 2)
#define TAU_GROUP_3 (TAU_USER >> 3)
#define TAU_GROUP_4 (TAU_USER >> 4)
#define TAU_GROUP_5 (TAU_USER >> 5)
#define TAU_GROUP_6 (TAU_USER >> 6)
#define TAU_GROUP_7 (TAU_USER >> 7)
#define TAU_GROUP_8 (TAU_USER >> 8)
#define TAU_GROUP_9 (TAU_USER >> 9)
#define TAU_GROUP_10 (TAU_USER >> 10)
#define TAU_GROUP_11 (TAU_USER >> 11)
#define TAU_GROUP_12 (TAU_USER >> 12)
#define TAU_GROUP_13 (TAU_USER >> 13)
#define TAU_GROUP_14 (TAU_USER >> 14)
#define TAU_GROUP_15 (TAU_USER >> 15)
#define TAU_GROUP_16 (TAU_USER >> 16)
#define TAU_GROUP_17 (TAU_USER >> 17)
#define TAU_GROUP_18 (TAU_USER >> 18)
#define TAU_GROUP_19 (TAU_USER >> 19)
#define TAU_GROUP_20 (TAU_USER >> 20)
#define TAU_GROUP_21 (TAU_USER >> 21)
#define TAU_GROUP_22 (TAU_USER >> 22)
#define TAU_GROUP_23 (TAU_USER >> 23)
#define TAU_GROUP_24 (TAU_USER >> 24)
#define TAU_GROUP_25 (TAU_USER >> 25)
#define TAU_GROUP_26 (TAU_USER >> 26)
#define TAU_GROUP_27 (TAU_USER >> 27)
#define TAU_GROUP_28 (TAU_USER >> 28)
#define TAU_GROUP_29 (TAU_USER >> 29)
#define TAU_GROUP_30 (TAU_USER >> 30)
#define TAU_GROUP_31 (TAU_USER >> 31)

#define KTAU_TAU_ENABLE_(group, enabled) \
    KTAU_TAU_GET_(ktau_tau_enable_group((TauGroup_t)(group), enabled), TAU_DEFAULT)
#define TAU_GET_PROFILE_GROUP(name) KTAU_TAU_GET_(ktau_tau_group(ktau_tau_text_(name)), TAU_DEFAULT)
#define TAU_ENABLE_GROUP(group) KTAU_TAU_ENABLE_(group, 1);
#define TAU_DISABLE_GROUP(group) KTAU_TAU_ENABLE_(group, 0);
#define TAU_ENABLE_GROUP_NAME(name) KTAU_TAU_ENABLE_(TAU_GET_PROFILE_GROUP(name), 1)
#define TAU_DISABLE_GROUP_NAME(name) KTAU_TAU_ENABLE_(TAU_GET_PROFILE_GROUP(name), 0)
#define TAU_ENABLE_ALL_GROUPS() KTAU_TAU_ENABLE_(TAU_DEFAULT, 1)
#define TAU_DISABLE_ALL_GROUPS() KTAU_TAU_ENABLE_(TAU_DEFAULT, 0)

#endif
