//! Proximal operators, splitting solvers and low-rank recovery on `ndarray`.
//!
//! ```
//! use ndarray::array;
//! use proxkit::prelude::*;
//!
//! let shrunk = NormL1::new(1.0)?.prox(&array![3.0, -0.5], 2.0)?;
//! assert_eq!(shrunk, array![1.0, 0.0]);
//! # Ok::<(), proxkit::Error>(())
//! ```
//!
//! Modules import one way: [`lowrank`] → [`solvers`] → [`functions`] → [`linalg`] → [`runtime`].
//! The crate links no LAPACK by itself: turn on a feature such as `openblas-system`.

mod error;
pub mod functions;
pub mod linalg;
pub mod lowrank;
pub mod runtime;
pub mod solvers;

pub use error::{Error, Result};
pub use linalg::Real;

/// Every function and solver, and the traits that make them callable.
pub mod prelude {
    pub use crate::functions::*;
    pub use crate::lowrank::*;
    pub use crate::solvers::*;
}

/// Runs the manual's Rust page as a test.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct Manual;
