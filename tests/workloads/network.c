// Known work on sockets, over the loopback device of a network namespace of its own.
#include <ktau.h>
#include <net/if.h>
#include <netinet/icmp6.h>
#include <netinet/in.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "workload.h"

// Where to write, and where that is then read.
struct channel {
    int in, out;
};

static void set_up_namespace(void) {
    CHECK(unshare(CLONE_NEWNET) == 0);
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    CHECK(ioctl(socket(AF_INET, SOCK_DGRAM, 0), SIOCSIFFLAGS, &loopback) == 0);
    int ping_groups = open("/proc/sys/net/ipv4/ping_group_range", O_WRONLY);
    CHECK(dprintf(ping_groups, "%d %d", getgid(), getgid()) > 0);
}

static struct sockaddr_storage loopback_address(int family) {
    struct sockaddr_storage address = {.ss_family = family};
    if (family == AF_INET) ((struct sockaddr_in *)&address)->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    else ((struct sockaddr_in6 *)&address)->sin6_addr = in6addr_loopback;
    return address;
}

static struct channel connected(int family, int type) {
    struct sockaddr_storage address = loopback_address(family);
    struct sockaddr *name = (struct sockaddr *)&address;
    socklen_t size = sizeof address;
    int server = socket(family, type, 0), client = socket(family, type, 0), yes = 1;
    // An IPv6 address becomes usable a moment after its device is up.
    while (bind(server, name, size) != 0) {
        CHECK(errno == EADDRNOTAVAIL);
        sleep_ms(1);
    }
    CHECK(getsockname(server, name, &size) == 0);
    CHECK(type == SOCK_DGRAM || listen(server, 1) == 0);
    CHECK(connect(client, name, size) == 0);
    if (type == SOCK_DGRAM) return (struct channel){client, server};
    CHECK(setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes) == 0);
    return (struct channel){client, accept(server, NULL, NULL)};
}

static int icmp_socket(int family, int type, int protocol) {
    struct sockaddr_storage address = loopback_address(family);
    int icmp = socket(family, type, protocol);
    CHECK(connect(icmp, (struct sockaddr *)&address, sizeof address) == 0);
    return icmp;
}

static void exchange(struct channel channel, int count) {
    char byte = 0;
    while (count-- > 0) CHECK(write(channel.in, &byte, 1) == 1 && read(channel.out, &byte, 1) == 1);
}

static void ping(int icmp, char request, int count) {
    while (count-- > 0) {
        char packet[16] = {request};
        CHECK(send(icmp, packet, sizeof packet, 0) == sizeof packet);
        CHECK(recv(icmp, packet, sizeof packet, 0) == sizeof packet && packet[0] != request);
    }
}

static void all(void) {
    // Sockets stay in the namespace where they were made, so the program need not.
    int home = open("/proc/self/ns/net", O_RDONLY);
    set_up_namespace();
    struct channel tcp4 = connected(AF_INET, SOCK_STREAM), tcp6 = connected(AF_INET6, SOCK_STREAM);
    struct channel udp = connected(AF_INET, SOCK_DGRAM);
    int ping4 = icmp_socket(AF_INET, SOCK_DGRAM, IPPROTO_ICMP);
    int raw6 = icmp_socket(AF_INET6, SOCK_RAW, IPPROTO_ICMPV6);
    struct icmp6_filter replies;
    ICMP6_FILTER_SETBLOCKALL(&replies);
    ICMP6_FILTER_SETPASS(ICMP6_ECHO_REPLY, &replies);
    CHECK(setsockopt(raw6, IPPROTO_ICMPV6, ICMP6_FILTER, &replies, sizeof replies) == 0);
    CHECK(setns(home, CLONE_NEWNET) == 0);
    int pair[2], ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0 && pipe(ends) == 0);

    REGION("tcp4", exchange(tcp4, 100));
    REGION("tcp6", exchange(tcp6, 100));
    REGION("udp", exchange(udp, 100));
    REGION("unix", exchange((struct channel){pair[0], pair[1]}, 100));
    REGION("ping4", ping(ping4, ICMP_ECHO, 100));
    REGION("ping6", ping(raw6, (char)ICMP6_ECHO_REQUEST, 100));
    // The same descriptors are no longer sockets.
    CHECK(dup2(ends[1], tcp4.in) >= 0 && dup2(ends[0], tcp4.out) >= 0);
    REGION("pipe", exchange(tcp4, 100));
}

MAIN(MODE(all))
