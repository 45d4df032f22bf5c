//! Isotonic regression, by pooling adjacent entries that are out of order. The time is linear.

use crate::Real;
use crate::runtime::parallel;

/// What pooling costs for each entry, in floating-point operations.
const POOL_FLOPS: usize = 200;

/// Adjacent entries that share their mean.
#[derive(Clone, Copy)]
struct Pool {
    sum: f64,
    count: f64,
}

/// Pools until the means rise.
fn pooled(mut pools: impl ExactSizeIterator<Item = Pool>) -> Vec<Pool> {
    let mut done: Vec<Pool> = Vec::with_capacity(pools.len().min(1024));
    let Some(mut open) = pools.next() else { return done };
    let above = |a: Pool, b: Pool| a.sum * b.count > b.sum * a.count;
    let merged = |a: Pool, b: Pool| Pool { sum: a.sum + b.sum, count: a.count + b.count };
    for next in pools {
        if above(open, next) {
            open = merged(open, next);
            while let Some(last) = done.pop_if(|last| above(*last, open)) {
                open = merged(last, open);
            }
        } else {
            done.push(std::mem::replace(&mut open, next));
        }
    }
    done.push(open);
    done
}

/// A rising sequence, in runs of equal entries.
pub struct Fit(Vec<Pool>);

impl Fit {
    /// The rising sequence nearest to `entry`(0), …, `entry`(`len` − 1).
    pub fn rising(len: usize, entry: impl Fn(usize) -> f64 + Sync) -> Self {
        let part = |range: std::ops::Range<usize>| {
            pooled(range.map(|i| Pool { sum: entry(i), count: 1.0 }))
        };
        match parallel::pieces(len * POOL_FLOPS) {
            1 => Self(part(0..len)),
            // Any order of pooling ends in the same fit.
            pieces => Self(pooled(
                parallel::map(parallel::ranges(len, pieces), part).concat().into_iter(),
            )),
        }
    }

    /// The level and the length of each run.
    pub fn runs(&self) -> impl Iterator<Item = (f64, usize)> {
        self.0.iter().map(|pool| (pool.sum / pool.count, pool.count as usize))
    }

    /// Writes `entry` of each level.
    pub fn write<T: Real>(&self, mut out: &mut [T], entry: impl Fn(f64) -> f64) {
        for (level, len) in self.runs() {
            let run;
            (run, out) = out.split_at_mut(len);
            run.fill(T::of(entry(level)));
        }
    }
}
