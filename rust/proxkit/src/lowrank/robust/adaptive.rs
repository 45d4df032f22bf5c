//! The rule under `robust_pca`: a robust fit whose loss follows the noise that it finds.

use super::noise::Noise;
use crate::Result;
use crate::lowrank::engine::{Descent, Iterate, Level, Look, Problem, Window};
use crate::lowrank::passes::Sampling;
use crate::lowrank::{Factors, Loss};
use crate::solvers::driver::{self, Defaults, Progress, Rule};
use crate::solvers::{Options, Report};

/// A ratio of consecutive singular values that marks the end of a group.
pub const GAP: f64 = 2.5;
/// Where the loss turns linear, in noise levels.
const CLIP: f64 = 2.0;
/// Where a residual stops pulling on the fit, in noise levels.
const REJECT: f64 = 16.0;
/// A cell this many first noise levels out is a marker such as 1e30, which no fit should chase.
const FAR: f64 = 1e7;
/// Steps that it takes the basis to bring a further component into view.
const LOOKOUT: usize = 4;
/// The threshold on further components is this times the clip level times √m: above what noise gives.
const THRESHOLD: f64 = 1.25;
/// A component this many times that threshold is not shrunk.
const FAR_ABOVE: f64 = 12.0;

/// Where a run starts.
#[derive(Clone, Copy)]
pub struct Start {
    /// The components that are not shrunk.
    pub free: usize,
    /// Whether that number is an estimate, so that more may follow.
    pub estimated: bool,
    /// Whether to start as plain least squares, and not with the typical entry as the noise level.
    pub plain: bool,
}

pub struct Adaptive<'p, 'a> {
    problem: &'p mut Problem<'a>,
    descent: Descent,
    pub last: Iterate,
    /// The leading components, which are not shrunk.
    pub free: usize,
    /// Whether the rank was estimated, so that shrunk components may follow the free ones.
    estimated: bool,
    /// Whether they may do so yet: not until the free ones have settled.
    open: bool,
    /// A free component is kept only above this, so that none grows on the errors of a larger one.
    gate: Level,
    steps: usize,
    /// The last step in which the components or the loss changed much.
    last_upheaval: usize,
    pub noise: Noise,
    outlier_share: f64,
    reject: f64,
    /// Until every row is near its place, only what lies beyond this is rejected.
    far: f64,
}

impl<'p, 'a> Adaptive<'p, 'a> {
    /// Runs to convergence or to a limit.
    pub fn run(
        problem: &'p mut Problem<'a>,
        start: Start,
        warm: Option<&Factors>,
        options: &Options,
    ) -> Result<(Self, Report)> {
        let defaults = Defaults { patience: 4, ..problem.defaults(1e-8) };
        let mut rule = Self::new(problem, start, warm)?;
        let report = driver::run(&mut rule, options, defaults)?;
        Ok((rule, report))
    }

    fn new(
        problem: &'p mut Problem<'a>,
        Start { free, estimated, plain }: Start,
        warm: Option<&Factors>,
    ) -> Result<Self> {
        problem.require_width(free)?;
        let start = problem.seed(warm)?;
        let (noise, warmed) = (
            Noise::new(problem, if plain { problem.survey.largest } else { problem.typical }),
            start.rank() > 0,
        );
        let mut rule = Self {
            descent: Descent::new(problem, start.clone(), free),
            problem,
            last: start,
            free,
            estimated,
            open: estimated && warmed,
            gate: Level::new(0.0, if plain || warmed { 0.0 } else { f64::INFINITY }),
            steps: 0,
            last_upheaval: 0,
            reject: FAR * noise.level,
            far: FAR * noise.level,
            noise,
            outlier_share: 0.0,
        };
        let mut look = rule.look()?;
        if warmed {
            // That step was taken at a guess of the noise. Take it again at what the start shows.
            rule.noise.level =
                rule.noise.seen(rule.problem, &mut look.found, free.min(rule.last.rank()));
            rule.last = rule.problem.seed(warm)?;
            rule.descent = Descent::new(rule.problem, rule.last.clone(), free);
            look = rule.look()?;
        }
        rule.gate.start(look.ritz.top());
        rule.finish(look);
        Ok(rule)
    }

    pub fn loss(&self) -> Loss {
        Loss { clip: CLIP * self.noise.level, reject: self.reject }
    }

    pub fn threshold(&self) -> f64 {
        THRESHOLD * CLIP * self.noise.level * (self.problem.executor.shape.0 as f64).sqrt()
    }

    /// The singular value that noise alone reaches, with a margin.
    fn noise_edge(&self) -> f64 {
        let (m, n) = self.problem.executor.shape;
        1.1 * self.noise.level
            * self.problem.density().sqrt()
            * ((m as f64).sqrt() + (n as f64).sqrt())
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
        let least = if self.open || self.noise.is_absent() { self.noise_edge() } else { 0.0 };
        let (gate, threshold) =
            (if self.gate.reached() { least } else { self.gate.now }, self.threshold());
        let kept = |(c, &value): (usize, &f64)| match c < self.free {
            true => (value > gate).then_some(value),
            false => (self.open && value > threshold).then_some(value - threshold),
        };
        values.iter().enumerate().map_while(kept).collect()
    }

    /// Ends a step, and moves the loss and the rank on. Returns how much is still changing.
    fn finish(&mut self, mut look: Look) -> f64 {
        let values = self.kept(&look.ritz.values);
        let room = values.len().max(self.free);
        let stride = self.descent.finish(self.problem, &look, values.clone(), room, self.window());
        // A row that is still far from its place moves by about the clip level in every step.
        let moved = look.found.moved.0;
        let in_place = self.steps > 1 && moved < 0.6 * CLIP * self.noise.level;
        let seen =
            self.noise.seen(self.problem, &mut look.found, look.iterate.rank().min(self.free));
        let noise_moved = self.noise.follow(seen, moved);
        let regrouped = self.follow_rank(&look.ritz.values, &values, stride, noise_moved < 0.1);

        let convex = self.reject >= self.far;
        if !convex || (in_place && !regrouped) {
            self.reject = REJECT * self.noise.level.max(moved);
        }
        let outlying = self.outlying();
        self.outlier_share = look.found.sample.iter().filter(|&&size| size > outlying).count()
            as f64
            / look.found.sample.len().max(1) as f64;
        (self.last, self.steps) = (look.iterate, self.steps + 1);
        // However short the step is beside a large offset, the fit is not done while it takes shape.
        if regrouped || convex || self.estimated != self.open || noise_moved > 0.1 {
            self.last_upheaval = self.steps;
        }
        if self.steps - self.last_upheaval < if self.estimated { LOOKOUT } else { 1 } {
            return self.size().max(stride);
        }
        stride.max(noise_moved * self.noise.level * self.problem.cells().sqrt())
    }

    /// Lowers the gate; once it is down, opens the fit to further components, and frees those that
    /// stand clear. True if the components changed.
    fn follow_rank(
        &mut self,
        spectrum: &[f64],
        kept: &[f64],
        stride: f64,
        noise_settled: bool,
    ) -> bool {
        if !self.gate.reached() {
            if kept.len() >= self.free || (noise_settled && self.gate.now < 0.1 * self.noise_edge())
            {
                self.gate.now = 0.0;
            } else if noise_settled || self.gate.now >= self.noise_edge() {
                self.gate.follow(stride, kept, false);
            }
            return true;
        }
        if !self.open {
            self.open = self.estimated && noise_settled && self.steps > 1;
            return self.open;
        }
        let free = if noise_settled { self.clear(spectrum, kept.len()) } else { 0 };
        let grows = free > self.free;
        if grows {
            // The cells that a new component explains may have been rejected.
            (self.free, self.reject) = (free, self.far);
        }
        grows
    }

    /// No clean cell is likely to have a residual this large, however many there are.
    pub fn outlying(&self) -> f64 {
        self.noise.level * (2.0 * (20.0 * self.problem.observed as f64).ln()).sqrt()
    }

    /// The nats that it takes to write the data down as factors, outliers and noise.
    pub fn description_length(&self) -> f64 {
        let ((m, n), rank, cells) =
            (self.problem.executor.shape, self.last.rank(), self.problem.observed as f64);
        let number = 1.5 + (self.problem.typical / self.noise.level).max(1.0).ln();
        let outlier = number + (1.0 + self.outlier_share.max(1.0 / cells).recip()).ln();
        cells * (self.noise.level.ln() + self.outlier_share * outlier)
            + (rank * (m + n - rank)) as f64 * number
    }

    /// How many components stand clear of the noise and of those after them. The first estimate
    /// misses those that a much larger one, such as an offset, has dwarfed, and those of a matrix
    /// too narrow for principal component pursuit.
    fn clear(&self, values: &[f64], kept: usize) -> usize {
        let is_last_clear = |&count: &usize| {
            let (last, next) = (values[count - 1], values.get(count).copied());
            if count <= kept {
                last > FAR_ABOVE * self.threshold()
                    || last > GAP * next.unwrap_or(0.0).max(self.threshold())
            } else {
                // A missing component raises the noise level, and so hides below the threshold.
                last > self.noise_edge() && next.is_some_and(|next| last > GAP * next)
            }
        };
        let considered = kept.max(self.problem.executor.shape.1 / 2).min(values.len());
        (1..=considered).rfind(is_last_clear).unwrap_or(0)
    }

    fn size(&self) -> f64 {
        self.last.frobenius_norm().max(self.noise.level * self.problem.cells().sqrt())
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
        Some((1e-3 * self.noise.level * self.problem.cells().sqrt() / self.size()).max(1e-13))
    }

    fn confirm(&mut self, estimate: Progress, _goal: f64) -> Result<Progress> {
        self.last = self.last.settle(self.problem)?;
        let loss = self.last.loss(self.problem, self.loss(), false)?;
        Ok(self.progress(loss, self.threshold(), estimate.measure))
    }
}
