//! Passes: the only way that low-rank solvers reach the data.
//!
//! The matrix is taken tall, m×n with m ≥ n, and cut into blocks of rows. A pass is a value that
//! maps a block and its state to a new state and a summary. Summaries are n×n or smaller, and merge
//! associatively. Threads, a memory map and a cluster all run the same passes.

mod alternate;
mod cluster;
mod descend;
mod executor;
mod left;
mod probe;
mod pursue;
mod reseat;
mod sample;
mod survey;
mod tile;

use ndarray::{Array, Dimension};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use cluster::{BlockState, Cluster, merge_summaries, serve_pass};
pub(super) use {
    alternate::*, descend::*, executor::*, left::*, probe::*, pursue::*, reseat::*, sample::*,
    survey::*, tile::*,
};

/// One sweep over the rows. Given the same block and state, it gives the same answer.
pub(super) trait Pass: Serialize + DeserializeOwned + Sync {
    /// Tells passes apart on the wire.
    const NAME: &str;
    type Summary: Summary;

    fn run(&self, rows: &Rows, tiles: &mut [Tile]) -> Self::Summary;
}

/// What a pass learns from a block.
pub(super) trait Summary: Serialize + DeserializeOwned + Send {
    /// Takes in the summary of the rows that follow.
    fn merge(&mut self, later: Self);
}

impl Summary for () {
    fn merge(&mut self, (): Self) {}
}

impl Summary for f64 {
    fn merge(&mut self, later: Self) {
        *self += later;
    }
}

impl<D: Dimension + Serialize + DeserializeOwned> Summary for Array<f64, D> {
    fn merge(&mut self, later: Self) {
        *self += &later;
    }
}

/// A summary that merges by maximum.
#[derive(Clone, Copy, Default, Serialize, serde::Deserialize)]
pub(super) struct Largest(pub f64);

impl Summary for Largest {
    fn merge(&mut self, later: Self) {
        self.0 = self.0.max(later.0);
    }
}

/// Lists are joined.
impl<A: Serialize + DeserializeOwned + Send> Summary for Vec<A> {
    fn merge(&mut self, later: Self) {
        self.extend(later);
    }
}

/// Defines a summary that merges field by field.
macro_rules! summary {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)+ }) => {
        $(#[$doc])*
        #[derive(Default, serde::Serialize, serde::Deserialize)]
        pub struct $name { $($(#[$field_doc])* pub $field: $type,)+ }

        impl super::Summary for $name {
            fn merge(&mut self, later: Self) {
                $(super::Summary::merge(&mut self.$field, later.$field);)+
            }
        }
    };
}
use summary;
