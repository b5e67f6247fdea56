// Maps code from a FUSE file system of its own, which never answers a read. The mount is in a
// private namespace, and goes with the process.
// link: none
#include <linux/fuse.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "workload.h"

#define FILE_NODE 2

static int device;

static void answer(const struct fuse_in_header *request, int error, void *body, size_t size) {
    struct fuse_out_header header = {sizeof header + size, -error, request->unique};
    struct iovec parts[] = {{&header, sizeof header}, {body, size}};
    CHECK(writev(device, parts, 2) > 0);
}

static struct fuse_attr attributes(uint64_t node) {
    mode_t kind = node == FILE_NODE ? S_IFREG : S_IFDIR;
    return (struct fuse_attr){.ino = node, .size = PAGE, .mode = kind | 0755, .nlink = 1};
}

static void *serve(void *unused) {
    static uint64_t buffer[FUSE_MIN_READ_BUFFER];
    const struct fuse_in_header *request = (void *)buffer;
    while (read(device, buffer, sizeof buffer) > 0) {
        if (request->opcode == FUSE_INIT) {
            struct fuse_init_out out = {.major = 7, .minor = 26, .max_write = PAGE};
            answer(request, 0, &out, sizeof out);
        } else if (request->opcode == FUSE_LOOKUP) {
            struct fuse_entry_out out = {.nodeid = FILE_NODE, .attr = attributes(FILE_NODE)};
            answer(request, 0, &out, sizeof out);
        } else if (request->opcode == FUSE_GETATTR) {
            struct fuse_attr_out out = {.attr = attributes(request->nodeid)};
            answer(request, 0, &out, sizeof out);
        } else if (request->opcode == FUSE_OPEN) {
            answer(request, 0, &(struct fuse_open_out){0}, sizeof(struct fuse_open_out));
        } else if (request->opcode == FUSE_READ) {
            say("holding a read");
        } else if (request->opcode != FUSE_FORGET && request->opcode != FUSE_BATCH_FORGET &&
                   request->opcode != FUSE_INTERRUPT) {
            answer(request, ENOSYS, NULL, 0);
        }
    }
    return unused;
}

// The argument is a directory to mount it on.
static void map_code(void) {
    char options[64], path[PAGE];
    CHECK(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    CHECK((device = open("/dev/fuse", O_RDWR)) >= 0);
    snprintf(options, sizeof options, "fd=%d,rootmode=40000,user_id=0,group_id=0", device);
    CHECK(mount("hung", argument, "fuse", 0, options) == 0);
    start_thread(serve, 0);
    snprintf(path, sizeof path, "%s/code", argument);
    int file = open(path, O_RDONLY);
    CHECK(mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0) != MAP_FAILED);
    close(file);
    getppids(30);
    await_line();
}

MAIN(MODE(map_code))
