//! The primal-dual method of Condat and Vũ, which is Chambolle and Pock's without a smooth term.
//!
//! x⁺ ← prox of τ·g at x − τ·(∇f(x) + Aᵀy); w ← prox of h/σ at y/σ + A(2x⁺ − x); and y⁺ is σ times
//! what that prox took away. τ tunes itself, and σ is as long as 1/τ − σ‖A‖² ≥ Lipschitz/2 allows.

use super::driver::{self, Defaults, Progress, Rule};
use super::oracle::{Oracle, Point};
use super::splitting::{Dual, Tuner, first_step, stationarity};
use super::{Options, Solution, setup};
use crate::functions::{Blocks, Function, Properties, check_columns, image_layout};
use crate::linalg::maps::{self, LinearMap};
use crate::linalg::vector;
use crate::{Real, Result};

/// The sizes of the iterates are measured once in this many iterations, and before the run ends.
const REFRESH: usize = 8;

/// Minimises f(x) + g(x) + h(Ax), for smooth `f`, and convex `g` and `h` with a prox.
///
/// The point returned is an output of the prox of `g`. The run starts from `dual` and leaves its
/// own there. `options.step` is τ.
pub fn primal_dual<T: Real, X: Blocks<T>>(
    f: &dyn Function<T>,
    g: &dyn Function<T>,
    h: &dyn Function<T>,
    a: &dyn LinearMap<T>,
    x0: &X,
    dual: &mut Dual<T>,
    options: &Options,
) -> Result<Solution<X::Owned>> {
    let roles = [(f, "f", Properties::GRADIENT), (g, "g", Properties::PROX)];
    setup::solve(&roles, x0, options, |start| {
        h.require("h", Properties::PROX)?;
        check_columns(a, "A", start.layout).map_err(|error| error.renaming("x", "x0"))?;
        let image_layout = image_layout(h, a)?;
        let [mut f, mut g] = [f, g].map(|function| Oracle::new(function, start.layout, options));
        let (x, y) = (f.start(start.data)?, dual.multipliers(a.dim().0)?);
        let norm = Some(maps::norm(a)?).filter(|&norm| norm > 0.0).unwrap_or(1.0);
        let hint = dual.step.map_or_else(|| first_step([&mut f, &mut g], &x.at), Ok)?;
        let (mut image, mut pull) = (y.clone(), x.at.clone());
        a.apply(&x.at, &mut image)?;
        a.apply_adjoint(&y, &mut pull)?;
        let mut rule = PrimalDual {
            tuner: Tuner::new(&f, hint, options, [&x.at, &y]),
            flat: f.curvature() == Some(0.0)
                && x.loss == 0.0
                && vector::max_abs(&x.gradient) == 0.0,
            f,
            g,
            h: Oracle::new(h, &image_layout, options),
            a,
            norm,
            next: x.clone(),
            next_image: image.clone(),
            next_pull: pull.clone(),
            w: y.clone(),
            x,
            y,
            image,
            pull,
            last: Measures::default(),
        };
        let required = if T::SINGLE { 1e-4 } else { 1e-5 };
        let mut report = driver::run(
            &mut rule,
            options,
            Defaults { required, patience: 100, ..setup::defaults::<T>() },
        )?;
        let PrimalDual { x, y, image, tuner, mut g, mut h, .. } = rule;
        *dual = Dual { y, step: Some(tuner.step) };
        // Ax meets a constraint in h only to the tolerance. The last objective, with h at w, then stands.
        let exact = x.loss + g.value(&x.at)? + h.value(&image)?;
        if exact.is_finite() {
            report.objective = exact;
        }
        Ok((x.at, report))
    })
}

/// The primal and the dual residual, and the sizes that they are judged by, in the units of x.
#[derive(Default)]
struct Measures {
    residuals: [f64; 2],
    sizes: [f64; 2],
    step: f64,
    age: usize,
}

struct PrimalDual<'a, T> {
    f: Oracle<'a, T>,
    g: Oracle<'a, T>,
    h: Oracle<'a, T>,
    /// Whether f is 0 everywhere.
    flat: bool,
    a: &'a dyn LinearMap<T>,
    norm: f64,
    x: Point<T>,
    next: Point<T>,
    /// Ax.
    image: Vec<T>,
    next_image: Vec<T>,
    y: Vec<T>,
    /// Aᵀy.
    pull: Vec<T>,
    next_pull: Vec<T>,
    w: Vec<T>,
    tuner: Tuner<T>,
    last: Measures,
}

impl<T: Real> PrimalDual<'_, T> {
    fn measure_sizes(&mut self) {
        let dual = vector::norm(&self.pull).max(vector::norm(&self.x.gradient));
        // Where Ax tends to 0, a share of x stands in for it.
        let primal = (vector::norm(&self.image) / self.norm).max(0.1 * vector::norm(&self.x.at));
        (self.last.sizes, self.last.age) = ([primal, self.last.step * dual], 0);
    }

    fn progress(&mut self) -> Progress {
        let measure = stationarity::<T>(self.last.residuals, self.last.sizes);
        Progress { objective: self.x.objective, gap: None, measure }
    }
}

impl<T: Real> Rule for PrimalDual<'_, T> {
    fn step(&mut self) -> Result<Progress> {
        let Self { f, g, h, a, x, next, image, next_image, y, pull, next_pull, w, tuner, .. } =
            self;
        let step = loop {
            let (step, tau) = (tuner.step, T::of(tuner.step));
            vector::update(&mut next.at, [&x.at, &x.gradient, pull], move |_, [x, slope, pull]| {
                x - tau * (slope + pull)
            });
            next.objective = g.prox(&mut next.at, step)?;
            if !self.flat {
                f.differentiate(next)?;
            }
            if tuner.accepts(x, next) {
                break step;
            }
        };
        // A given step may leave no room for σ. It then gets a little, and the run may diverge.
        let room = 0.99 * (1.0 - 0.5 * step * tuner.curvature()).max(0.1);
        let dual_step = room / (step * self.norm) / self.norm;
        let (sigma, inverse, tau) = (T::of(dual_step), T::of(dual_step.recip()), T::of(step));
        a.apply(&next.at, next_image)?;
        vector::update(w, [y, next_image, image], move |_, [y, new, old]| {
            inverse * y + new + (new - old)
        });
        next.objective += next.loss + h.prox(w, dual_step.recip())?;
        let infeasibility = vector::distance(next_image, w) / self.norm;
        if next.objective.is_nan() || !infeasibility.is_finite() {
            return Ok(Progress { objective: x.objective, gap: None, measure: f64::NAN });
        }
        vector::update(y, [next_image, image, w], move |y, [new, old, w]| {
            y + sigma * ((new - w) + (new - old))
        });
        a.apply_adjoint(y, next_pull)?;
        let parts = [&x.at[..], &next.at, &x.gradient, &next.gradient, pull, next_pull];
        let imbalance =
            vector::norm_of(parts, move |[x, new, slope, new_slope, pull, new_pull]| {
                (x - new) + tau * ((new_slope - slope) + (new_pull - pull))
            });
        std::mem::swap(x, next);
        std::mem::swap(image, next_image);
        std::mem::swap(pull, next_pull);
        tuner.tune([&x.at, y], (step / dual_step).sqrt());

        let stale = self.last.age >= REFRESH || self.last.step != step;
        self.last = Measures {
            residuals: [infeasibility, imbalance],
            step,
            age: self.last.age + 1,
            ..self.last
        };
        if stale {
            self.measure_sizes();
        }
        let progress = self.progress();
        let unproven =
            progress.measure < 1e-2 && self.tuner.probes(self.last.sizes, progress.objective);
        Ok(if unproven { Progress { measure: 1.0, ..progress } } else { progress })
    }

    fn confirm(&mut self, estimate: Progress, _: f64) -> Result<Progress> {
        self.measure_sizes();
        Ok(Progress { measure: self.progress().measure.max(estimate.measure), ..estimate })
    }
}
