#include <string>

namespace db {
struct Lock {};
int open(int) { return 1; }
int open(const char *) { return 2; }
void take(Lock &) {}
std::string name() { return "db"; }
template <class T> T twice(T x) { return x + x; }
struct Table {
    Table();
    int operator[](int) const;
};
Table::Table() {}
int Table::operator[](int i) const { return twice(i); }
}

int main() {}
