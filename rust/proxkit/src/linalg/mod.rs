//! Dense linear algebra: products, factorisations, and the spectral kernel built from them.

pub(crate) mod blas;
pub mod cholesky;
pub(crate) mod conjugate_gradient;
pub(crate) mod diagonalized;
pub mod eigen;
pub mod indexed;
pub mod lanczos;
mod lapack;
pub mod maps;
pub mod orthonormal;
pub mod product;
pub mod random;
mod real;
pub mod spectral;
pub mod svd;
pub mod vector;

pub use real::{Floats, Real};
