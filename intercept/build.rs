fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // The runtime closes its tools when it shuts down, but our writer and exit handlers live on.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
