//! The program `ktaud`. All that it does is in the library.

fn main() -> std::process::ExitCode {
    ktaud::commands::main()
}
