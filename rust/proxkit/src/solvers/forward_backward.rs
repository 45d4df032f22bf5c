//! Proximal gradient steps x ← prox of γ·g at y − γ·∇f(y), with or without momentum.

use super::driver::{self, Progress, Rule};
use super::momentum::Momentum;
use super::{Options, Solution, setup};
use crate::functions::{Blocks, Function, InOut, Layout, Properties, View, Workspace};
use crate::linalg::vector;
use crate::runtime::memory;
use crate::{Error, Real, Result};

/// The error allowed in a prox, as a share of the last step's length.
const SLACK: f64 = 0.05;
/// A found step is tried this much longer each iteration, in case the curvature has fallen.
const STEP_GROWTH: f64 = 1.1;
/// Halvings that take any step below any curvature that `f64` can hold.
const MAX_HALVINGS: usize = 2100;

/// Minimises f + g, for smooth `f` and a `g` with a prox, by plain proximal gradient steps.
///
/// The step is `options.step`, or 1/Lipschitz, or found by backtracking.
pub fn proximal_gradient<T: Real, X: Blocks<T>>(
    f: &dyn Function<T>,
    g: &dyn Function<T>,
    x0: &X,
    options: &Options,
) -> Result<Solution<X::Owned>> {
    minimise(f, g, x0, options, None)
}

/// [`proximal_gradient`] with momentum, which restarts when it points uphill. If `f` or `g` is not
/// convex, a step that would raise the objective is taken again without momentum.
pub fn fista<T: Real, X: Blocks<T>>(
    f: &dyn Function<T>,
    g: &dyn Function<T>,
    x0: &X,
    options: &Options,
) -> Result<Solution<X::Owned>> {
    minimise(f, g, x0, options, Some(Momentum::default()))
}

fn minimise<T: Real, X: Blocks<T>>(
    f: &dyn Function<T>,
    g: &dyn Function<T>,
    x0: &X,
    options: &Options,
    momentum: Option<Momentum>,
) -> Result<Solution<X::Owned>> {
    let roles = [(f, "f", Properties::GRADIENT), (g, "g", Properties::PROX)];
    setup::solve(&roles, x0, options, |start| {
        let mut rule = ForwardBackward::new(f, g, start, options, momentum)?;
        let mut report = driver::run(&mut rule, options, setup::defaults::<T>())?;
        let best = rule.best.filter(|best| !report.converged() && best.0 < rule.x.objective);
        let (objective, x) = best.unwrap_or((rule.x.objective, rule.x.at));
        report.objective = objective;
        Ok((x, report))
    })
}

/// An iterate, with what is known there.
#[derive(Clone)]
struct Point<T> {
    at: Vec<T>,
    gradient: Vec<T>,
    /// f alone.
    loss: f64,
    objective: f64,
}

struct ForwardBackward<'a, T: Real> {
    f: &'a dyn Function<T>,
    g: &'a dyn Function<T>,
    layout: &'a Layout,
    f_work: Workspace,
    g_work: Workspace,
    x: Point<T>,
    previous: Point<T>,
    /// The candidate for the next iterate.
    next: Point<T>,
    /// The extrapolated point, where f is not quadratic and must be evaluated there.
    ahead: Option<Point<T>>,
    /// The lowest point that the iterates have since risen from.
    best: Option<(f64, Vec<T>)>,
    step: f64,
    backtracks: bool,
    momentum: Option<Momentum>,
    /// The weight of the next extrapolation.
    beta: f64,
    /// The length of the last step; 0 makes the next prox exact.
    stride: f64,
    /// How many times shorter a given step is than 1/Lipschitz: short steps are no sign of the end.
    timidity: f64,
    /// Lengths below this are rounding errors of the start.
    negligible: f64,
}

impl<'a, T: Real> ForwardBackward<'a, T> {
    fn new(
        f: &'a dyn Function<T>,
        g: &'a dyn Function<T>,
        start: View<'a, T>,
        options: &Options,
        momentum: Option<Momentum>,
    ) -> Result<Self> {
        let blank = || {
            let [at, gradient] = [(); 2].map(|()| memory::zeros(start.data.len()));
            Point { at, gradient, loss: 0.0, objective: f64::INFINITY }
        };
        let mut f_work = Workspace::seeded(options.seed);
        let mut x = Point { at: start.data.to_vec(), ..blank() };
        x.loss = f.write_gradient(start, &mut x.gradient, &mut f_work)?;
        let (length, slope) = (vector::norm(&x.at), vector::norm(&x.gradient));
        if !slope.is_finite() {
            return Err(Error::invalid("x0", "must be a point where the gradient of f is finite"));
        }
        let known = options.step.or(f.lipschitz().filter(|&l| l > 0.0).map(f64::recip));
        // For a quadratic with minimum 0 this is at least 1/Lipschitz, in any units.
        let guess = Some(2.0 * (x.loss.abs() / slope) / slope).filter(|step| step.is_normal());
        let step = known.or(guess).unwrap_or(1.0);
        let extrapolates_gradients =
            known.is_some() && f.properties().contains(Properties::QUADRATIC);
        Ok(Self {
            f,
            g,
            layout: start.layout,
            f_work,
            g_work: Workspace::seeded(options.seed),
            x,
            previous: blank(),
            next: blank(),
            ahead: (momentum.is_some() && !extrapolates_gradients).then(blank),
            best: None,
            step,
            backtracks: known.is_none(),
            momentum,
            beta: 0.0,
            stride: step * slope,
            timidity: f
                .lipschitz()
                .filter(|&l| l > 0.0)
                .map_or(1.0, |l| (l * step).recip().max(1.0)),
            negligible: T::EPS * length.max(step * slope),
        })
    }

    /// A step's length as a share of the iterate's.
    fn relative(&self, stride: f64) -> f64 {
        self.timidity * stride
            / vector::norm(&self.x.at).max(self.negligible).max(f64::MIN_POSITIVE)
    }

    /// Fills `next` from y = x + β·(x − previous). False if it is not finite.
    fn propose(&mut self) -> Result<bool> {
        let Self { f, g, layout, x, previous, next, .. } = self;
        let view = View { layout, data: &x.at };
        if let Some(ahead) = self.ahead.as_mut().filter(|_| self.beta > 0.0) {
            vector::combine(&mut ahead.at, 1.0 + self.beta, &x.at, -self.beta, &previous.at);
            ahead.loss =
                f.write_gradient(view.with(&ahead.at), &mut ahead.gradient, &mut self.f_work)?;
            if !ahead.loss.is_finite() {
                self.beta = 0.0;
            }
        }
        let from = self.ahead.as_ref().filter(|_| self.beta > 0.0).unwrap_or(x);
        for _ in 0..MAX_HALVINGS {
            if self.ahead.is_some() || self.beta == 0.0 {
                vector::combine(&mut next.at, 1.0, &from.at, -self.step, &from.gradient);
            } else {
                let (beta, step) = (T::of(self.beta), T::of(self.step));
                let inputs = [&x.at[..], &previous.at, &x.gradient, &previous.gradient];
                vector::update(&mut next.at, inputs, move |_, [x, old, g, old_g]| {
                    x + beta * (x - old) - step * (g + beta * (g - old_g))
                });
            }
            let penalty = match g.write_prox(
                InOut::in_place(layout, &mut next.at),
                &self.step.into(),
                &mut self.g_work,
            ) {
                Err(Error::Invalid { .. }) if vector::first_non_finite(&next.at).is_some() => {
                    return Ok(false);
                }
                penalty => penalty?,
            };
            next.loss =
                f.write_gradient(view.with(&next.at), &mut next.gradient, &mut self.f_work)?;
            next.objective = next.loss + penalty;
            if !self.backtracks || under_the_model(from, next, self.step) {
                return Ok(!next.objective.is_nan() && next.loss.is_finite());
            }
            self.step *= 0.5;
        }
        Ok(false)
    }
}

/// Whether f curves by at most 1/`step` between two points.
fn under_the_model<T: Real>(from: &Point<T>, to: &Point<T>, step: f64) -> bool {
    let allowed = 0.5 * vector::distance(&to.at, &from.at).powi(2) / step;
    let along =
        |gradient: &[T]| vector::sum([gradient, &to.at, &from.at], |[g, to, from]| g * (to - from));
    let linear = along(&from.gradient);
    // Near the end the values differ by rounding alone, and the slopes still tell the curvature.
    if allowed > 1e3 * T::EPS * from.loss.abs() {
        to.loss - from.loss - linear <= allowed
    } else {
        to.loss.is_finite() && 0.5 * (along(&to.gradient) - linear) <= allowed
    }
}

impl<T: Real> Rule for ForwardBackward<'_, T> {
    fn step(&mut self) -> Result<Progress> {
        let convex = (self.f.properties() & self.g.properties()).contains(Properties::CONVEX);
        // An inexact prox of a nonconvex function could settle in another basin.
        self.g_work.slack = if convex { SLACK * self.stride } else { 0.0 };
        if self.backtracks {
            self.step *= STEP_GROWTH;
        }
        let mut finite = self.propose()?;
        let retaken =
            self.beta > 0.0 && !(finite && (convex || self.next.objective <= self.x.objective));
        if retaken {
            self.beta = 0.0;
            finite = self.propose()?;
        }
        if !finite {
            return Ok(Progress { objective: self.x.objective, gap: None, measure: f64::NAN });
        }

        let beta = T::of(self.beta);
        let points = [&self.next.at[..], &self.x.at, &self.previous.at];
        let from_y = move |[next, x, old]: [T; 3]| (next - x) - beta * (x - old);
        self.stride = vector::norm_of(points, from_y);
        let unit = T::of(vector::unit_scale::<T>(self.stride));
        let uphill = || {
            vector::sum(points, move |[next, x, old]| from_y([next, x, old]) * unit * (next - x))
                < 0.0
        };
        let restart = retaken || (self.beta > 0.0 && uphill());
        self.beta = self.momentum.as_mut().map_or(0.0, |momentum| momentum.advance(restart));

        if self.next.objective > self.x.objective
            && self.best.as_ref().is_none_or(|best| self.x.objective < best.0)
        {
            self.best = Some((self.x.objective, self.x.at.clone()));
        }
        std::mem::swap(&mut self.previous, &mut self.x);
        std::mem::swap(&mut self.x, &mut self.next);
        Ok(Progress { objective: self.x.objective, gap: None, measure: self.relative(self.stride) })
    }

    /// A short step proves nothing if the prox was inexact, so measure an exact one without taking it.
    fn confirm(&mut self, estimate: Progress, goal: f64) -> Result<Progress> {
        if estimate.measure > goal || self.g_work.slack == 0.0 {
            return Ok(estimate);
        }
        let beta = std::mem::take(&mut self.beta);
        self.g_work.slack = 0.0;
        let finite = self.propose()?;
        self.beta = beta;
        let stride =
            if finite { vector::distance(&self.next.at, &self.x.at) } else { f64::INFINITY };
        Ok(Progress { measure: estimate.measure.max(self.relative(stride)), ..estimate })
    }
}
