subroutine solve(total)
  interface
    integer function getppid() bind(c)
    end function
  end interface
  integer :: total
  total = total + getppid()
end subroutine

program calls
  integer :: total = 0
  call solve(total)
  print *, total
end program
