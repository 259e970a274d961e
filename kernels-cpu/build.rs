//! Names the targets that have vector kernels for application cores, as `cfg(has_simd)`.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(has_simd)");
    let setting = |name| env::var(format!("CARGO_CFG_TARGET_{name}")).unwrap_or_default();
    let has = |feature| setting("FEATURE").split(',').any(|each| each == feature);
    // A soft-float target lacks these, and may not touch the vector registers.
    let has_simd = match setting("ARCH").as_str() {
        "x86_64" => has("sse2"),
        "aarch64" => has("neon"),
        _ => false,
    };
    if has_simd {
        println!("cargo::rustc-cfg=has_simd");
    }
}
