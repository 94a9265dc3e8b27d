fn main() -> std::process::ExitCode {
    rubber_duck::main()
}
