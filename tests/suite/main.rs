//! Tests that span crates, a module for each topic. `docs/testing.md` says how to add one.

mod example;
mod input_files;
