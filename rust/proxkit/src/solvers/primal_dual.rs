//! The primal-dual method of Condat and Vũ, which is Chambolle and Pock's without a smooth term.
//!
//! x⁺ ← prox of τ·g at x − τ·(∇f(x) + Aᵀy); w ← prox of h/σ at y/σ + A(2x⁺ − x); and y⁺ is σ times
//! what that prox took away. τ tunes itself, and σ is as long as 1/τ − σ‖A‖² ≥ Lipschitz/2 allows.

use super::driver::Defaults;
use super::oracle::{Oracle, Point};
use super::splitting::{self, Advance, Dual, Splitting};
use super::stepper::{Stepper, first_step};
use super::{Options, Solution, setup};
use crate::functions::{Blocks, Function, Properties, check_columns, image_layout};
use crate::linalg::maps::{self, LinearMap};
use crate::linalg::vector;
use crate::{Real, Result};

/// The sizes of the iterates change slowly, and are measured once in this many iterations.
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
        let (h, stepper) =
            (Oracle::new(h, &image_layout, options), Stepper::new(&f, hint, options));
        let properties = f.properties.joined(g.properties).joined(h.properties);
        let ([image, next_image, w], [pull, next_pull]) =
            (std::array::from_fn(|_| y.clone()), std::array::from_fn(|_| x.at.clone()));
        let flat =
            f.curvature() == Some(0.0) && x.loss == 0.0 && vector::max_abs(&x.gradient) == 0.0;
        let (next, sizes, iteration) = (x.clone(), [0.0; 2], 0);
        let mut method = PrimalDual {
            f,
            g,
            h,
            flat,
            a,
            norm,
            x,
            next,
            image,
            next_image,
            y,
            pull,
            next_pull,
            w,
            sizes,
            iteration,
        };
        method.multiply()?;
        let defaults = setup::defaults::<T>(properties);
        let required = defaults.required.max(if T::SINGLE { 1e-4 } else { 1e-5 });
        let defaults =
            Defaults { required, patience: 200, max_iter: 2 * defaults.max_iter, ..defaults };
        splitting::run(
            &mut method,
            (stepper, properties.contains(Properties::CONVEX)),
            dual,
            options,
            defaults,
        )
    })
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
    /// Of Ax in the units of x, and of the terms that must cancel in the gradient.
    sizes: [f64; 2],
    iteration: usize,
}

impl<T: Real> PrimalDual<'_, T> {
    fn multiply(&mut self) -> Result<()> {
        self.a.apply(&self.x.at, &mut self.image)?;
        self.a.apply_adjoint(&self.y, &mut self.pull)
    }

    fn measure_sizes(&mut self) {
        // Where Ax or Aᵀy tends to 0, a share of x or y stands in for it.
        let primal = (vector::norm(&self.image) / self.norm).max(0.1 * vector::norm(&self.x.at));
        let dual = vector::norm(&self.pull).max(0.01 * self.norm * vector::norm(&self.y));
        self.sizes = [primal, dual.max(vector::norm(&self.x.gradient))];
    }
}

impl<T: Real> Splitting<T> for PrimalDual<'_, T> {
    fn advance(&mut self, stepper: &mut Stepper) -> Result<Advance> {
        let Self { f, g, h, a, x, next, image, next_image, y, pull, next_pull, w, .. } = self;
        let (step, penalty) = loop {
            let (step, tau) = (stepper.step, T::of(stepper.step));
            vector::update(&mut next.at, [&x.at, &x.gradient, pull], move |_, [x, slope, pull]| {
                x - tau * (slope + pull)
            });
            let penalty = g.prox(&mut next.at, step)?;
            if !self.flat {
                f.differentiate(next)?;
            }
            if stepper.accepts(x, next) {
                break (step, penalty);
            }
        };
        // A given step may leave no room for σ. It then gets a little, and the run may diverge.
        let room = 0.99 * (1.0 - 0.5 * step * stepper.curvature).max(0.1);
        let dual_step = room / (step * self.norm) / self.norm;
        let (sigma, inverse, tau) = (T::of(dual_step), T::of(dual_step.recip()), T::of(step));
        a.apply(&next.at, next_image)?;
        vector::update(w, [y, next_image, image], move |_, [y, new, old]| {
            inverse * y + new + (new - old)
        });
        let objective = next.loss + penalty + h.prox(w, dual_step.recip())?;
        let infeasibility = vector::distance(next_image, w) / self.norm;
        if objective.is_nan() || !infeasibility.is_finite() {
            return Ok(Advance::DIVERGED);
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

        if self.iteration < 4 * REFRESH || self.iteration.is_multiple_of(REFRESH) {
            self.measure_sizes();
        }
        self.iteration += 1;
        let (sizes, exchange) =
            ([self.sizes[0], step * self.sizes[1]], step.sqrt() / dual_step.sqrt());
        Ok(Advance { objective, residuals: [infeasibility, imbalance], sizes, exchange })
    }

    fn iterates(&self) -> [&[T]; 2] {
        [&self.x.at, &self.y]
    }

    fn jump(&mut self, [x, y]: &[Vec<T>; 2]) -> Result<()> {
        vector::copy(&mut self.x.at, x);
        vector::copy(&mut self.y, y);
        self.f.differentiate(&mut self.x).and_then(|()| self.multiply())
    }

    fn objective(&mut self) -> Result<f64> {
        Ok(self.x.loss + self.g.value(&self.x.at)? + self.h.value(&self.image)?)
    }
}
