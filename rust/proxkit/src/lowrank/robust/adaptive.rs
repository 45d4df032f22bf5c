//! Robust PCA without weights: a Huber fit whose clip level follows the noise it finds.

use ndarray::Array1;

use super::{Split, rank, require_dense};
use crate::lowrank::engine::{Descent, Iterate, Level, Look, Problem, Window};
use crate::lowrank::passes::{Sampling, quantile};
use crate::lowrank::{Data, Factors, Loss, Outliers, RowObjective};
use crate::solvers::Options;
use crate::solvers::driver::{self, Defaults, Progress, Rule};
use crate::{Error, Result};

/// The median of |x| for standard normal x.
const MEDIAN_DEVIATION: f64 = 0.6745;
/// Where the loss turns linear, in noise levels.
const CLIP: f64 = 2.0;
/// Where a residual stops pulling on the fit, in noise levels.
const REJECT: f64 = 16.0;
/// The threshold on further components is this times the clip level times √m: above what noise gives.
const THRESHOLD: f64 = 1.25;
/// A component this many times that threshold is not shrunk.
const FAR_ABOVE: f64 = 12.0;
/// The noise level is left alone while its estimate is within this share of it.
const DEAD_BAND: f64 = 0.02;

/// Splits M with no weights to choose.
///
/// It finds the components that stand clear of the rest and fits them without shrinkage, under a
/// loss set by the noise level that it estimates, which ignores gross outliers. Further components are shrunk. With `rank`
/// given, it fits that many and no more. Outliers are the residuals too large to be noise.
pub fn robust_pca<'a>(
    m: impl Into<Data<'a>>,
    rank: Option<usize>,
    warm_start: Option<&Factors>,
    options: &Options,
) -> Result<Split> {
    let data = m.into();
    require_dense(&data)?;
    let n = data.dim().0.min(data.dim().1);
    if let Some(rank) = rank.filter(|&rank| rank > n && n > 0) {
        return Err(Error::invalid(
            "rank",
            format!("must be at most {n}, the shorter side of M, got {rank}"),
        ));
    }
    Problem::solve("M", &data, options, |problem| {
        let free = rank.map_or_else(|| rank::estimate(problem, options.seed), Ok)?;
        let defaults = Defaults { patience: 4, ..problem.defaults(1e-8) };
        let start = problem.seed(warm_start)?;
        let mut rule = Adaptive::new(problem, start, free, rank.is_none())?;
        let report = driver::run(&mut rule, options, defaults)?;

        let scale = rule.problem.executor.scale;
        let (noise, threshold, settled) = (rule.noise / scale, rule.threshold() / scale, rule.last);
        let loss = Loss { clip: CLIP * noise, reject: rule.reject / scale };
        // No clean cell is likely to reach this, however many there are.
        let outlying = noise * (2.0 * (20.0 * problem.observed as f64).ln()).sqrt();
        let ridge = |s: &Array1<f64>| {
            (0..s.len()).map(|c| if c < free { 0.0 } else { threshold / s[c] }).collect()
        };
        let fit = problem.fit(&settled, report, |s| RowObjective { loss, ridge: ridge(s) })?;
        Ok(Split { fit, outliers: Outliers::Above(outlying), residual: None, noise: Some(noise) })
    })
}

struct Adaptive<'p, 'a> {
    problem: &'p mut Problem<'a>,
    descent: Descent,
    last: Iterate,
    /// The leading components, which are not shrunk.
    free: usize,
    /// Whether the rank was estimated, so that shrunk components may follow the free ones.
    estimated: bool,
    /// Whether they may do so yet: not until the free ones have settled.
    open: bool,
    /// A free component is kept only above this, so that none grows on the errors of a larger one.
    gate: Level,
    steps: usize,
    noise: f64,
    least_noise: f64,
    /// Infinite until the convex loss has brought every row near its place.
    reject: f64,
    /// Changes of the noise level that reversed the one before; each widens the dead band.
    reversals: (i32, bool),
}

impl<'p, 'a> Adaptive<'p, 'a> {
    fn new(
        problem: &'p mut Problem<'a>,
        start: Iterate,
        free: usize,
        estimated: bool,
    ) -> Result<Self> {
        let mut sample = problem.survey.sample.clone();
        let centre = quantile(&mut sample, 0.5);
        sample.iter_mut().for_each(|value| *value = (*value - centre).abs());
        // Exact data still needs a clip level: far below its spread, and above its rounding errors.
        let rounding = if problem.single_input { 3e-7 } else { 1e-11 };
        let least_noise =
            (1e-7 * quantile(&mut sample, 0.5)).max(rounding * problem.typical).max(1e-290);
        let (noise, top) =
            ((problem.typical / MEDIAN_DEVIATION).max(least_noise), start.values.first().copied());
        let descent = Descent::new(problem, start.clone(), free);
        let gate = Level::new(0.0, if top.is_some() { 0.0 } else { f64::INFINITY });
        let mut rule = Self {
            problem,
            descent,
            last: start,
            free,
            estimated,
            open: false,
            gate,
            steps: 0,
            noise,
            least_noise,
            reject: f64::INFINITY,
            reversals: (0, false),
        };
        let look = rule.look()?;
        rule.gate.start(look.ritz.top());
        rule.finish(look);
        Ok(rule)
    }

    fn loss(&self) -> Loss {
        Loss { clip: CLIP * self.noise, reject: self.reject }
    }

    fn threshold(&self) -> f64 {
        THRESHOLD * CLIP * self.noise * (self.problem.executor.shape.0 as f64).sqrt()
    }

    /// The singular value that noise alone reaches, with a margin.
    fn noise_edge(&self) -> f64 {
        let (m, n) = self.problem.executor.shape;
        1.1 * self.noise * self.problem.density().sqrt() * ((m as f64).sqrt() + (n as f64).sqrt())
    }

    fn window(&self) -> Window {
        Window {
            threshold: self.threshold(),
            max_rank: if self.open { usize::MAX } else { self.free },
        }
    }

    fn look(&mut self) -> Result<Look> {
        let (loss, sampling) = (self.loss(), Sampling::of(self.problem.cells() as usize));
        self.descent.look(self.problem, [loss, loss], self.window(), Some(sampling), false)
    }

    /// The values of the next iterate.
    fn kept(&self, values: &[f64]) -> Vec<f64> {
        // A rank that the caller gave is filled even from the noise, if there is any.
        let least =
            if self.open || self.noise < 2.0 * self.least_noise { self.noise_edge() } else { 0.0 };
        let (gate, threshold) =
            (if self.gate.reached() { least } else { self.gate.now }, self.threshold());
        let kept = |(c, &value): (usize, &f64)| match c < self.free {
            true => (value > gate).then_some(value),
            false => (self.open && value > threshold).then_some(value - threshold),
        };
        values.iter().enumerate().map_while(kept).collect()
    }

    /// Ends a step, and moves the gate and the noise level on. Returns how much is still changing.
    fn finish(&mut self, mut look: Look) -> f64 {
        let values = self.kept(&look.ritz.values);
        let room = values.len().max(self.free);
        let stride = self.descent.finish(self.problem, &look, values.clone(), room, self.window());
        let (moved, clip) = (look.found.moved.0, CLIP * self.noise);
        let noise_moved = self.follow_noise(&mut look);
        let noise_settled = noise_moved < 0.1;

        let mut changed = !self.gate.reached();
        if changed {
            let below_noise = self.gate.now < self.noise_edge();
            if values.len() >= self.free
                || (noise_settled && self.gate.now < 0.1 * self.noise_edge())
            {
                self.gate.now = 0.0;
            } else if noise_settled || !below_noise {
                self.gate.follow(stride, &values, false);
            }
        } else if self.estimated {
            let free = if self.open && noise_settled {
                self.free.max(self.clear(&look.ritz.values, values.len()))
            } else {
                self.free
            };
            changed = !self.open || free > self.free;
            (self.free, self.open) = (free, self.open || noise_settled);
        }
        // A row that is still far from its place moves by about the clip level in every step.
        changed |= self.reject.is_infinite();
        if self.reject.is_finite()
            || (self.gate.reached()
                && self.last.rank() == look.iterate.rank()
                && self.steps > 1
                && moved < 0.6 * clip)
        {
            self.reject = REJECT * self.noise.max(moved);
        }
        self.steps += 1;
        self.last = look.iterate;
        stride
            .max(if changed { 1.0 } else { noise_moved } * self.noise * self.problem.cells().sqrt())
    }

    /// How many of the `kept` components stand clear of the noise and of the shrunk ones. The first
    /// estimate misses those that a much larger one, such as an offset, has dwarfed.
    fn clear(&self, values: &[f64], kept: usize) -> usize {
        let is_last_clear = |&count: &usize| {
            let (last, next) = (values[count - 1], values.get(count).copied().unwrap_or(0.0));
            last > FAR_ABOVE * self.threshold() || last > rank::GAP * next.max(self.threshold())
        };
        (1..=kept).rfind(is_last_clear).unwrap_or(0)
    }

    /// Moves the noise level towards what the residuals show. Returns the relative distance that
    /// was left, or 0 inside the dead band.
    fn follow_noise(&mut self, look: &mut Look) -> f64 {
        // A fit absorbs part of the noise, as much as it has degrees of freedom.
        let ((m, n), rank) = (self.problem.executor.shape, look.iterate.rank().min(self.free));
        let absorbed = ((rank * (m + n - rank)) as f64 / self.problem.observed as f64).min(0.75);
        let seen =
            quantile(&mut look.found.sample, 0.5) / MEDIAN_DEVIATION / (1.0 - absorbed).sqrt();
        // The clip level bounds a step. Were it to fall while any row still moves at that speed, the
        // row would never arrive.
        let still_moving = 0.3 * look.found.moved.0;
        let wanted = seen.max(self.least_noise);
        let distance = (wanted / self.noise).ln().abs();
        if distance <= DEAD_BAND * 1.5_f64.powi(self.reversals.0) {
            return 0.0;
        }
        let rises = wanted > self.noise;
        self.reversals = (self.reversals.0 + i32::from(rises != self.reversals.1), rises);
        self.noise = wanted.max(still_moving.clamp(0.1 * self.noise, self.noise));
        distance.min(1.0)
    }

    fn size(&self) -> f64 {
        self.last.frobenius_norm().max(self.noise * self.problem.cells().sqrt())
    }

    fn progress(&self, loss: f64, threshold: f64, measure: f64) -> Progress {
        let shrunk: f64 = self.last.values.iter().skip(self.free).sum();
        let scale = self.problem.executor.scale;
        Progress { objective: (loss + threshold * shrunk) / scale / scale, gap: None, measure }
    }
}

impl Rule for Adaptive<'_, '_> {
    fn step(&mut self) -> Result<Progress> {
        let (look, threshold) = (self.look()?, self.threshold());
        let loss = look.found.loss;
        let change = self.finish(look);
        Ok(self.progress(loss, threshold, change / self.size()))
    }

    /// Steps a thousandth of the noise.
    fn required(&self) -> Option<f64> {
        Some((1e-3 * self.noise * self.problem.cells().sqrt() / self.size()).max(1e-13))
    }

    fn confirm(&mut self, estimate: Progress, _goal: f64) -> Result<Progress> {
        self.last = self.last.settle(self.problem)?;
        let loss = self.last.loss(self.problem, self.loss(), false)?;
        Ok(self.progress(loss, self.threshold(), estimate.measure))
    }
}
