//! Reads the rank off a loose principal component pursuit on a sample of the rows.

use super::admm::Admm;
use crate::Result;
use crate::lowrank::Data;
use crate::lowrank::engine::Problem;
use crate::lowrank::passes::SampleRows;
use crate::solvers::Options;
use crate::solvers::driver::Rule;

/// The sample has about this many rows, or four for each column if that is more.
const SAMPLE_ROWS: usize = 2000;
const MAX_STEPS: usize = 40;
/// A ratio of consecutive singular values that marks the end of a group.
pub const GAP: f64 = 2.5;

/// The number of components that stand clear of the rest.
pub fn estimate(problem: &mut Problem, seed: u64) -> Result<usize> {
    let (m, n) = problem.executor.shape;
    let share = SAMPLE_ROWS.max(4 * n) as f64 / m as f64;
    let sample = SampleRows::matrix(problem.executor.run(&SampleRows { share, seed })?, n);
    if sample.nrows() < n || sample.iter().all(|value| value.is_nan()) {
        return Ok(1);
    }
    Problem::solve("M", &Data::from(&sample), &Options { seed, ..Options::default() }, |sample| {
        let start = sample.seed(None)?;
        let mut pursuit = Admm::new(sample, None, start)?;
        let (quarter, half) = ((n / 4).max(1), (n / 2).max(1));
        for _ in 0..MAX_STEPS {
            let loose = pursuit.step()?.measure < 1e-2;
            // Past a clear gap, lower thresholds show only more noise.
            let values = &pursuit.standing.last.values;
            let considered = if last_gap(values, quarter).is_some() { quarter } else { half };
            if loose || values.len() > considered + n / 16 {
                break;
            }
        }
        let values = &pursuit.standing.last.values;
        let widest = || {
            (1..=quarter.min(values.len()))
                .max_by(|&a, &b| ratio_after(values, a).total_cmp(&ratio_after(values, b)))
        };
        Ok(last_gap(values, quarter)
            .or_else(|| last_gap(values, half))
            .or_else(widest)
            .unwrap_or(0))
    })
}

/// The ratio of the last of `rank` values to the next. Values far below the first count as equal.
fn ratio_after(values: &[f64], rank: usize) -> f64 {
    let floored = |index: usize| values.get(index).copied().unwrap_or(0.0).max(1e-3 * values[0]);
    floored(rank - 1) / floored(rank)
}

/// The rank at the last clear gap among the leading `considered` values.
fn last_gap(values: &[f64], considered: usize) -> Option<usize> {
    (1..=considered.min(values.len())).rfind(|&rank| ratio_after(values, rank) >= GAP)
}
