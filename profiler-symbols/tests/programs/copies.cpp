// One name for several functions, and several names for one.
#define KEEP __attribute__((noipa))
volatile int sink;

struct Apart {
    __attribute__((noinline)) virtual ~Apart();
};
Apart::~Apart() { sink = 1; }

// Once optimised, its deleting destructor calls no other.
struct Inlined {
    __attribute__((always_inline)) virtual ~Inlined() { sink = 2; }
};
KEEP Inlined *make() { return new Inlined; }

extern "C" {
KEEP void rare(int n) { sink = n * 7 + sink; }
KEEP void often(int n) { sink = n * 7 + sink; }

static void narrow() { sink = 3; }
static void wide() { sink = 4; }
static void *pick() { return sink ? (void *)narrow : (void *)wide; }
void either() __attribute__((ifunc("pick")));

void *volatile configured;
static void *look_up() { return configured; }
void unknown() __attribute__((ifunc("look_up")));
}

// What compilers make only when they see fit.
#define FUNCTION(name, body) \
    __asm__(".text\n.type " name ",@function\n" name ":\n" body "\n.size " name ",.-" name)
FUNCTION("split.isra.0.part.0", "inc %eax; ret");
FUNCTION("cloned.constprop.0", "dec %eax; ret");
FUNCTION("cloned.constprop.1", "jmp cloned.constprop.0");
FUNCTION("cloned", "test %edi, %edi; jne cloned.constprop.0; ret");
FUNCTION("_ZN5MaybeD2Ev", "neg %eax; ret");
FUNCTION("_ZN5MaybeD0Ev", "test %edi, %edi; jne _ZN5MaybeD2Ev; ret");

int main() {}
