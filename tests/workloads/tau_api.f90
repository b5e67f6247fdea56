! TAU's calls, which need no module.
program waves
    implicit none
    integer, save :: whole(2) = 0, step(2) = 0, output(2) = 0, height(2) = 0
    integer :: round
    character(len=20) :: padded = 'by name'

    call tau_profile_init()
    call tau_profile_set_node(2)
    call tau_profile_timer(whole, 'waves [{waves.f90} {2,1}-{30,17}]')
    call tau_profile_start(whole)
    call tau_register_context_event(height, 'height')
    call tau_metadata('grid', padded)
    do round = 1, 3
        if (round == 3) call tau_disable_group_name('IO')
        call tau_profile_dynamic_iter(round, step, 'step')
        call tau_profile_start(step)
        call tau_start(padded)
        call tau_profile_param_1l('odd', mod(round, 2))
        call tau_context_event(height, dble(round))
        call tau_stop('by name')
        call tau_profile_stop(step)
        call tau_profile_timer(output, 'IO>wri&    te')
        call tau_profile_start(output)
        call tau_profile_stop(output)
    end do
    call tau_track_power()
    call tau_profile_stop(whole)
end program
