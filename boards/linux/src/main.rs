//! `pellet-agent`.

fn main() -> std::process::ExitCode {
    pellet_linux_agent::main()
}
