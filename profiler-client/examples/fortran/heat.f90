! Regions in Fortran.
!
!     gfortran $(pkg-config --variable=fortran_module ktau) heat.f90 $(pkg-config --libs ktau) -o heat
program heat
    use ktau
    implicit none
    character(16) :: name = "sweep"
    double precision :: rod(100) = 0
    integer :: step

    call ktau_metadata("scheme", "explicit")
    rod(1) = 100
    do step = 1, 20
        call ktau_start(name)
        call ktau_label("array syntax")
        rod(2:99) = (rod(1:98) + rod(3:100)) / 2
        call ktau_event("heat", sum(rod))
        call ktau_stop("sweep")
    end do
    print "(f6.1)", sum(rod)
end program
