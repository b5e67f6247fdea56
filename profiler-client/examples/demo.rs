//! A little of everything that a kernel does for a program. `cargo xtask demo` profiles this.

use std::hint::black_box;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;
use std::{ptr, thread};

const MESSAGES: usize = 2_000;

#[ktau::profile]
fn compute() {
    (0..20_000_000_u64).fold(1_u64, |state, step| black_box(state.rotate_left(5) ^ step));
}

#[ktau::profile]
fn nap() {
    thread::sleep(Duration::from_millis(10));
}

#[ktau::profile]
fn touch_memory() {
    let mut memory = vec![0_u8; 64 << 20];
    memory.iter_mut().step_by(4096).for_each(|byte| *byte = 1);
    black_box(memory);
}

#[ktau::profile]
fn take_signals() {
    extern "C" fn ignore(_: libc::c_int) {}
    // SAFETY: the handler does nothing.
    unsafe { libc::signal(libc::SIGUSR1, ignore as extern "C" fn(_) as libc::sighandler_t) };
    for _ in 0..5_000 {
        // SAFETY: the signal has a handler.
        unsafe { libc::raise(libc::SIGUSR1) };
    }
}

#[ktau::profile]
fn echo(mut stream: TcpStream) -> io::Result<()> {
    let mut message = [0; 64];
    for _ in 0..MESSAGES {
        stream.read_exact(&mut message)?;
        stream.write_all(&message)?;
    }
    Ok(())
}

#[ktau::profile]
fn talk_tcp() -> io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let mut stream = TcpStream::connect(listener.local_addr()?)?;
    let (accepted, _) = listener.accept()?;
    let server = thread::Builder::new().name("echo".into()).spawn(|| echo(accepted))?;
    let mut message = [0; 64];
    for _ in 0..MESSAGES {
        ktau::scope!("round_trip");
        stream.write_all(&message)?;
        stream.read_exact(&mut message)?;
    }
    server.join().expect("the server does not panic")
}

#[ktau::profile]
fn fork_and_wait() -> io::Result<()> {
    // SAFETY: this is the only thread by now, so the child may do anything.
    match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()),
        0 => {
            touch_memory();
            std::process::exit(0);
        }
        // SAFETY: a null pointer asks for no status.
        child => unsafe { libc::waitpid(child, ptr::null_mut(), 0) },
    };
    Ok(())
}

#[ktau::profile]
fn main() -> io::Result<()> {
    compute();
    (0..5).for_each(|_| nap());
    touch_memory();
    take_signals();
    talk_tcp()?;
    fork_and_wait()
}
