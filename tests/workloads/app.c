// The `./app` of the manual, and the program of the fixtures: a server that handles so many
// requests, about one in a millisecond. Every 50th of them waits.
#include <ktau.h>
#include <stdlib.h>
#include <unistd.h>

__attribute__((noinline)) int parse_request(int request) {
    KTAU_SCOPE("parse");
    return request + getppid();
}

static void handle(int request) {
    KTAU_SCOPE("handle");
    parse_request(request);
    if (request % 50 == 49)
        usleep(3000);
}

int main(int count, char **arguments) {
    int requests = count > 1 ? atoi(arguments[1]) : 2000;
    for (int request = 0; request < requests; request++) {
        handle(request);
        usleep(1000);
    }
    return 0;
}
