//! Robust PCA and matrix completion.
//!
//! ```
//! use ndarray::Array2;
//! use proxkit::prelude::*;
//!
//! let mut m = Array2::<f64>::ones((10, 10));
//! m[[2, 3]] = 11.0;
//! let split = robust_pca(&m, None, None, &Options::default())?;
//! assert_eq!(split.fit.factors.rank(), 1);
//! assert!((split.sparse::<f64>(&m)?[[2, 3]] - 10.0).abs() < 1e-6);
//! # Ok::<(), proxkit::Error>(())
//! ```

mod completion;
mod data;
mod engine;
mod fit;
mod loss;
mod notice;
mod passes;
mod regression;
mod render;
mod robust;
mod transform;

pub use completion::*;
pub use data::{Data, Index, Number, Sparse, Values};
pub use fit::{Factors, Fit};
pub use loss::Loss;
pub use notice::Notice;
pub use passes::{BlockState, Cluster, merge_summaries, serve_pass};
pub use regression::RowObjective;
pub use render::{Outliers, Part, Product};
pub use robust::*;
