// Kokkos's kernels, regions, sections and copies.

#include <Kokkos_Core.hpp>
#include <Kokkos_Profiling_ProfileSection.hpp>
#include <cstdio>

int main(int argc, char **argv) {
    Kokkos::ScopeGuard kokkos(argc, argv);
    Kokkos::View<double *> values("values", 1000), copy("copy", 1000);
    double sum = 0;
    Kokkos::Profiling::pushRegion("solve");
    for (int step = 0; step < 3; step++) {
        Kokkos::parallel_for("fill", 1000, [=](int i) { values(i) += i; });
        Kokkos::parallel_reduce("sum", 1000, [=](int i, double &to) { to += values(i); }, sum);
    }
    Kokkos::Profiling::popRegion();
    Kokkos::Profiling::ProfilingSection section("output");
    section.start();
    Kokkos::deep_copy(copy, values);
    section.stop();
    std::printf("%.0f\n", sum);
}
