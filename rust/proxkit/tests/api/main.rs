//! The public Rust interface, as one test binary.

mod calls;
mod catalogue;
mod low_rank;
mod properties;
