! ktau for Fortran. Compile this file with the program, since a compiled module suits one compiler
! alone, and link with -lktau. ktau.h documents each routine. Trailing blanks of names are dropped.
module ktau
    use, intrinsic :: iso_c_binding, only: c_char, c_double, c_int, c_null_char
    implicit none
    private
    public :: ktau_start, ktau_stop, ktau_label, ktau_flag_error, ktau_event, ktau_metadata
    public :: ktau_name_thread, ktau_pause, ktau_resume, ktau_set_enabled, ktau_reset
    public :: ktau_collect, ktau_dump, ktau_print

    abstract interface
        subroutine takes_nothing() bind(c)
        end subroutine
        subroutine takes_text(text) bind(c)
            import :: c_char
            character(kind=c_char), intent(in) :: text(*)
        end subroutine
        subroutine takes_switch(switch) bind(c)
            import :: c_int
            integer(c_int), value :: switch
        end subroutine
    end interface

    procedure(takes_nothing), bind(c, name="ktau_flag_error") :: ktau_flag_error
    procedure(takes_nothing), bind(c, name="ktau_pause") :: ktau_pause
    procedure(takes_nothing), bind(c, name="ktau_resume") :: ktau_resume
    procedure(takes_nothing), bind(c, name="ktau_reset") :: ktau_reset
    procedure(takes_nothing), bind(c, name="ktau_collect") :: ktau_collect
    procedure(takes_text), bind(c, name="ktau_start") :: c_start
    procedure(takes_text), bind(c, name="ktau_stop") :: c_stop
    procedure(takes_text), bind(c, name="ktau_label") :: c_label
    procedure(takes_text), bind(c, name="ktau_name_thread") :: c_name_thread
    procedure(takes_switch), bind(c, name="ktau_set_enabled") :: c_set_enabled
    procedure(takes_switch), bind(c, name="ktau_print") :: c_print

    interface
        subroutine c_event(name, sample) bind(c, name="ktau_event")
            import :: c_char, c_double
            character(kind=c_char), intent(in) :: name(*)
            real(c_double), value :: sample
        end subroutine
        subroutine c_metadata(key, text) bind(c, name="ktau_metadata")
            import :: c_char
            character(kind=c_char), intent(in) :: key(*), text(*)
        end subroutine
        integer(c_int) function ktau_dump() bind(c, name="ktau_dump")
            import :: c_int
        end function
    end interface

contains

    ! The result has a known length, so it needs no heap, as `trim(text) // c_null_char` would.
    pure function c_text(text)
        character(*), intent(in) :: text
        character(kind=c_char, len=4097) :: c_text
        integer :: length
        length = min(len_trim(text), len(c_text) - 1)
        c_text(:length) = text(:length)
        c_text(length + 1:length + 1) = c_null_char
    end function

    subroutine ktau_start(name)
        character(*), intent(in) :: name
        call c_start(c_text(name))
    end subroutine

    subroutine ktau_stop(name)
        character(*), intent(in) :: name
        call c_stop(c_text(name))
    end subroutine

    subroutine ktau_label(label)
        character(*), intent(in) :: label
        call c_label(c_text(label))
    end subroutine

    subroutine ktau_name_thread(name)
        character(*), intent(in) :: name
        call c_name_thread(c_text(name))
    end subroutine

    subroutine ktau_event(name, sample)
        character(*), intent(in) :: name
        real(c_double), intent(in) :: sample
        call c_event(c_text(name), sample)
    end subroutine

    subroutine ktau_metadata(key, text)
        character(*), intent(in) :: key, text
        call c_metadata(c_text(key), c_text(text))
    end subroutine

    subroutine ktau_set_enabled(enabled)
        logical, intent(in) :: enabled
        call c_set_enabled(merge(1_c_int, 0_c_int, enabled))
    end subroutine

    subroutine ktau_print(all_threads)
        logical, intent(in) :: all_threads
        call c_print(merge(1_c_int, 0_c_int, all_threads))
    end subroutine

end module
