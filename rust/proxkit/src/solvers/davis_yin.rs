//! Three-operator splitting, and ADMM as its case without a smooth term.
//!
//! With y a subgradient of g at x: w ← prox of γ·h at x − γ·(y + ∇f(x)); then x ← prox of γ·g at
//! x + γ·y + ρ·(w − x), and y is what that prox took away, over γ. Holding (x, y) and not their sum
//! lets γ change between iterations.

use super::driver::{self, Defaults, Progress, Rule};
use super::oracle::{Oracle, Point};
use super::splitting::{Dual, Tuner, first_step, stationarity};
use super::{Options, Report, Solution, setup};
use crate::functions::{Blocks, Function, Properties, View, Zero};
use crate::linalg::vector;
use crate::{Real, Result};

/// ρ for convex problems. Steps up to 1/Lipschitz allow anything below 1.5.
const RELAXATION: f64 = 1.4;

/// Minimises f + g, where both have a prox, by ADMM with a penalty that tunes itself.
///
/// The point returned is an output of the prox of `g`. The run starts from `dual` and leaves its
/// own there.
pub fn admm<T: Real, X: Blocks<T>>(
    f: &dyn Function<T>,
    g: &dyn Function<T>,
    x0: &X,
    dual: &mut Dual<T>,
    options: &Options,
) -> Result<Solution<X::Owned>> {
    let roles = [(f, "f", Properties::PROX), (g, "g", Properties::PROX)];
    setup::solve(&roles, x0, options, |start| {
        minimise([&Zero::default(), g, f], start, dual, options)
    })
}

/// Minimises f + g + h, for smooth `f`, and `g` and `h` with a prox.
///
/// The point returned is an output of the prox of `g`. The run starts from `dual` and leaves its
/// own there.
pub fn davis_yin<T: Real, X: Blocks<T>>(
    f: &dyn Function<T>,
    g: &dyn Function<T>,
    h: &dyn Function<T>,
    x0: &X,
    dual: &mut Dual<T>,
    options: &Options,
) -> Result<Solution<X::Owned>> {
    let roles =
        [(f, "f", Properties::GRADIENT), (g, "g", Properties::PROX), (h, "h", Properties::PROX)];
    setup::solve(&roles, x0, options, |start| minimise([f, g, h], start, dual, options))
}

fn minimise<T: Real>(
    functions: [&dyn Function<T>; 3],
    start: View<T>,
    dual: &mut Dual<T>,
    options: &Options,
) -> Result<(Vec<T>, Report)> {
    let [mut f, mut g, mut h] =
        functions.map(|function| Oracle::new(function, start.layout, options));
    let (x, y) = (f.start(start.data)?, dual.multipliers(start.data.len())?);
    let hint = dual.step.map_or_else(|| first_step([&mut f, &mut h, &mut g], &x.at), Ok)?;
    let convex = (f.properties & g.properties & h.properties).contains(Properties::CONVEX);
    let mut rule = DavisYin {
        tuner: Tuner::new(&f, hint, options, [&x.at, &y]),
        relaxation: if convex { RELAXATION } else { 1.0 },
        next: x.clone(),
        w: y.clone(),
        x,
        y,
        f,
        g,
        h,
    };
    let defaults =
        Defaults { required: if T::SINGLE { 1e-4 } else { 1e-7 }, ..setup::defaults::<T>() };
    let mut report = driver::run(&mut rule, options, defaults)?;
    let DavisYin { x, y, tuner, mut g, mut h, .. } = rule;
    *dual = Dual { y, step: Some(tuner.step) };
    // x meets a constraint in h only to the tolerance. The last objective, with h at w, then stands.
    let exact = x.loss + g.value(&x.at)? + h.value(&x.at)?;
    if exact.is_finite() {
        report.objective = exact;
    }
    Ok((x.at, report))
}

struct DavisYin<'a, T> {
    f: Oracle<'a, T>,
    g: Oracle<'a, T>,
    h: Oracle<'a, T>,
    x: Point<T>,
    next: Point<T>,
    y: Vec<T>,
    w: Vec<T>,
    tuner: Tuner<T>,
    relaxation: f64,
}

impl<T: Real> Rule for DavisYin<'_, T> {
    fn step(&mut self) -> Result<Progress> {
        let Self { f, g, h, x, next, y, w, tuner, relaxation } = self;
        let rho = T::of(*relaxation);
        let step = loop {
            let (step, gamma) = (tuner.step, T::of(tuner.step));
            vector::update(w, [&x.at, y, &x.gradient], move |_, [x, y, slope]| {
                x - gamma * (y + slope)
            });
            let mut penalties = h.prox(w, step)?;
            vector::update(&mut next.at, [&x.at, y, w], move |_, [x, y, w]| {
                x + gamma * y + rho * (w - x)
            });
            penalties += g.prox(&mut next.at, step)?;
            f.differentiate(next)?;
            next.objective = next.loss + penalties;
            if tuner.accepts(x, next) {
                break step;
            }
        };
        let apart = vector::distance(w, &x.at).max(vector::distance(&next.at, &x.at));
        let sizes = [vector::norm(&next.at), step * vector::norm(y).max(vector::norm(&x.gradient))];
        let measure = stationarity::<T>([apart; 2], sizes);
        if measure.is_nan() || next.objective.is_nan() {
            return Ok(Progress { objective: x.objective, gap: None, measure: f64::NAN });
        }
        let inverse = T::of(step.recip());
        vector::update(y, [&x.at, w, &next.at], move |y, [x, w, next]| {
            y + inverse * (rho * (w - x) + (x - next))
        });
        std::mem::swap(x, next);
        tuner.tune([&x.at, y], step);
        let unproven = measure < 1e-2 && tuner.probes(sizes, x.objective);
        Ok(Progress {
            objective: x.objective,
            gap: None,
            measure: if unproven { 1.0 } else { measure },
        })
    }
}
