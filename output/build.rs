//! Tells the executable's build script whether libtrace.so is part of the same build.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if cfg!(feature = "at-exit") {
        println!("cargo::metadata=at_exit=1");
    }
}
