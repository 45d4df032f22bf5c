//! Chooses where `robust_pca` starts, from a sample of the rows.

use std::time::Instant;

use super::adaptive::{Adaptive, GAP, Start};
use super::admm::Admm;
use crate::Result;
use crate::linalg::svd;
use crate::lowrank::Data;
use crate::lowrank::engine::Problem;
use crate::lowrank::passes::SampleRows;
use crate::runtime::memory;
use crate::solvers::Options;
use crate::solvers::driver::Rule;

/// The sample has about this many rows, or three for each column if that is more.
const SAMPLE_ROWS: usize = 2000;
const MAX_STEPS: usize = 40;
/// With no more columns than this, a row has too few cells to vote down a wrong start.
const NARROW: usize = 64;

/// The start for a fit of the given `rank`, or of one that is yet to be found.
pub fn choose(problem: &mut Problem, rank: Option<usize>, options: &Options) -> Result<Start> {
    let ((m, n), seed, started) = (problem.executor.shape, options.seed, Instant::now());
    let robust = |free| Start { free, estimated: rank.is_none(), plain: false };
    if let Some(rank) = rank.filter(|_| n > NARROW) {
        return Ok(robust(rank));
    }
    let share = SAMPLE_ROWS.max(3 * n) as f64 / m as f64;
    memory::require_room::<f64>(
        4.0 * share.min(1.0) * problem.cells(),
        "the sample that finds the rank",
    )?;
    let sample = SampleRows::matrix(problem.executor.run(&SampleRows { share, seed })?, n);
    if sample.nrows() < n || sample.iter().all(|value| value.is_nan()) {
        return Ok(robust(rank.unwrap_or(1)));
    }
    let data = Data { single: problem.single_input, ..Data::from(&sample) };
    let options =
        Options { seed, time_limit: options.time_limit, max_iter: Some(300), ..Options::default() };
    let first = robust(rank.map_or_else(
        || Problem::solve("M", &data, &options, |sample| pursued_rank(sample, &options)),
        Ok,
    )?);
    if n > NARROW {
        return Ok(first);
    }

    // A robust start can mistake a large column for outliers, and a plain one the reverse. Try both.
    let trial = |start: Start| {
        Problem::solve("M", &data, &options, |sample| {
            let (rule, _) = Adaptive::run(sample, start, None, &options.since(started))?;
            Ok((rule.description_length(), rule.free))
        })
    };
    let (first_length, found) = trial(first)?;
    let values = svd::values(sample.mapv(|value| if value.is_nan() { 0.0 } else { value }).view())?;
    let free = rank.or(last_gap(&values, n - 1, 1e-6)).unwrap_or(found);
    let second = Start { free, plain: true, ..first };
    Ok(if trial(second)?.0 < first_length { second } else { first })
}

/// The number of components that stand clear of the rest in a loose principal component pursuit.
fn pursued_rank(sample: &mut Problem, options: &Options) -> Result<usize> {
    // Smaller values may be the pursuit's own errors. The fit frees any that are real.
    const FLOOR: f64 = 2e-2;
    let (n, zero, started) = (sample.executor.shape.1, sample.seed(None)?, Instant::now());
    let mut pursuit = Admm::new(sample, None, zero)?;
    let (quarter, half) = ((n / 4).max(1), (n / 2).max(1));
    for _ in 0..MAX_STEPS {
        let loose = pursuit.step()?.measure < 1e-2;
        // Past a clear gap, lower thresholds show only more noise.
        let values = &pursuit.standing.last.values;
        let considered = if last_gap(values, quarter, FLOOR).is_some() { quarter } else { half };
        if loose
            || options.since(started).time_limit.is_some_and(|left| left.is_zero())
            || values.len() > considered + n / 16
        {
            break;
        }
    }
    let values = &pursuit.standing.last.values;
    let ratio = |rank: &usize| ratio_after(values, *rank, FLOOR);
    let widest = || (1..=quarter.min(values.len())).max_by(|a, b| ratio(a).total_cmp(&ratio(b)));
    Ok(last_gap(values, quarter, FLOOR)
        .or(last_gap(values, half, FLOOR))
        .or_else(widest)
        .unwrap_or(0))
}

/// The ratio of the last of `rank` values to the next. Those below `floor` of the first count as equal.
fn ratio_after(values: &[f64], rank: usize, floor: f64) -> f64 {
    let floored = |index: usize| values.get(index).copied().unwrap_or(0.0).max(floor * values[0]);
    floored(rank - 1) / floored(rank)
}

/// The rank at the last clear gap among the leading `considered` values.
fn last_gap(values: &[f64], considered: usize, floor: f64) -> Option<usize> {
    (1..=considered.min(values.len())).rfind(|&rank| ratio_after(values, rank, floor) >= GAP)
}
