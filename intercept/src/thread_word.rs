//! One word for each thread, found through a TLS descriptor.
//!
//! Rust's thread-locals in a shared library call `__tls_get_addr`. That takes several times as long,
//! and before glibc 2.39 it stays on a slow path once the program has loaded another library with TLS.

use std::arch::{asm, global_asm};
use std::cell::Cell;

global_asm!(
    ".pushsection .tbss.hsatrace_word, \"awT\", @nobits",
    ".balign 8",
    ".globl hsatrace_word",
    ".hidden hsatrace_word",
    ".type hsatrace_word, @tls_object",
    "hsatrace_word: .zero 8",
    ".popsection",
);

/// It starts as 0, and has no destructor. A `Cell` cannot be sent to a thread that outlives this one.
#[inline(always)]
pub fn get() -> &'static Cell<usize> {
    // SAFETY: this is the ABI's sequence for the address of the word above. The registers of a C
    // call are given up because older loaders do not save them all.
    unsafe {
        let address: *const Cell<usize>;
        asm!(
            "leaq hsatrace_word@tlsdesc(%rip), %rax",
            "call *hsatrace_word@tlscall(%rax)",
            "addq %fs:0, %rax",
            out("rax") address,
            clobber_abi("C"),
            options(att_syntax, pure, nomem),
        );
        &*address
    }
}
