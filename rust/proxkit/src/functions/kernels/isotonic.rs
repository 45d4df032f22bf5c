//! Isotonic regression, by pooling adjacent entries that are out of order. The time is linear.

use std::ops::Range;

use crate::Real;
use crate::runtime::parallel;

/// What pooling costs for each entry, in floating-point operations.
const POOL_FLOPS: usize = 200;
/// Entries that are thinned together.
const RUN: usize = 1024;

/// Adjacent entries that share their mean.
#[derive(Clone, Copy)]
struct Pool {
    sum: f64,
    count: f64,
}

/// Pools until the means rise.
fn pooled(mut pools: impl Iterator<Item = Pool>) -> Vec<Pool> {
    let mut done: Vec<Pool> = Vec::with_capacity(pools.size_hint().0.min(RUN));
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

/// Pools every falling run of `pools` at once, and returns how many are left at the front.
///
/// It has no branch to mispredict, and so thins out noise several times faster than [`pooled`].
fn thin(pools: &mut [Pool]) -> usize {
    let (mut last, mut open, mut count) = (pools[0], pools[0], 0);
    for index in 1..pools.len() {
        let next = pools[index];
        let falls = last.sum * next.count > next.sum * last.count;
        let kept = |part: f64| f64::from_bits(part.to_bits() & u64::from(falls).wrapping_neg());
        (last, open) =
            (next, Pool { sum: kept(open.sum) + next.sum, count: kept(open.count) + next.count });
        count += usize::from(!falls);
        pools[count] = open;
    }
    count + 1
}

/// The fit to a long `range` of the entries, thinned a cache-sized run at a time.
fn pooled_in_runs(range: Range<usize>, single: impl Fn(usize) -> Pool) -> Vec<Pool> {
    let (mut thinned, mut run) = (Vec::new(), Vec::with_capacity(RUN));
    for start in range.clone().step_by(RUN) {
        run.extend((start..range.end.min(start + RUN)).map(&single));
        let mut before = usize::MAX;
        while run.len() < before - before / 4 {
            before = run.len();
            let left = thin(&mut run);
            run.truncate(left);
        }
        thinned.append(&mut run);
    }
    pooled(thinned.into_iter())
}

/// A rising sequence, in runs of equal entries.
pub struct Fit(Vec<Pool>);

impl Fit {
    /// The rising sequence nearest to `entry`(0), …, `entry`(`len` − 1).
    pub fn rising(len: usize, entry: impl Fn(usize) -> f64 + Sync) -> Self {
        let single = |i| Pool { sum: entry(i), count: 1.0 };
        if len <= RUN {
            return Self(pooled((0..len).map(single)));
        }
        // Any order of pooling ends in the same fit.
        let ranges = parallel::ranges(len, parallel::pieces(len * POOL_FLOPS));
        Self(pooled(
            parallel::map(ranges, |range| pooled_in_runs(range, single)).into_iter().flatten(),
        ))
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
