//! What the generic solvers share before and after the loop.

use super::driver::Defaults;
use super::oracle::{Oracle, Point};
use super::{Options, Report, Solution};
use crate::functions::{Blocks, Function, Properties, View};
use crate::linalg::vector;
use crate::runtime::parallel;
use crate::{Real, Result};

/// A function, its name among the solver's arguments, and what the solver needs of it.
pub type Role<'a, T> = (&'a dyn Function<T>, &'static str, Properties);

/// The stationarity that the generic solvers aim for, given what their functions have between them.
pub fn defaults<T: Real>(properties: Properties) -> Defaults {
    let (required, wanted) = if T::SINGLE { (1e-5, 1e-6) } else { (1e-8, 1e-13) };
    let required = if properties.contains(Properties::ITERATIVE) { 1e-5 } else { required };
    Defaults { required, wanted, patience: 30, max_iter: 10_000 }
}

/// Checks the functions, the start and the options, then runs `solve` on the flat start.
pub fn solve<T: Real, X: Blocks<T>>(
    roles: &[Role<T>],
    x0: &X,
    options: &Options,
    solve: impl FnOnce(View<T>) -> Result<(Vec<T>, Report)>,
) -> Result<Solution<X::Owned>> {
    options.check()?;
    let start = x0.variable();
    for (function, role, needed) in roles {
        function.require(role, *needed)?;
        function.check(&start.layout).map_err(|error| error.renaming("x", "x0"))?;
    }
    start.view().require_finite("x0")?;
    let (x, report) = parallel::with_threads(options.threads, || solve(start.view()))?;
    Ok(Solution { x: x0.holding(x), report })
}

/// How many times shorter a given step is than `functions` allow: short steps are no sign of the end.
pub fn timidity<T: Real>(functions: &[&dyn Function<T>], options: &Options) -> f64 {
    let Some(step) = options.step else { return 1.0 };
    let curvature = functions.iter().filter_map(|f| f.lipschitz()).fold(0.0, f64::max);
    if curvature > 0.0 { (curvature * step).recip().max(1.0) } else { 1.0 }
}

/// The least measure that so timid a step can show, since rounding swallows a shorter move.
pub fn resolution<T: Real>(timidity: f64) -> f64 {
    (0.25 * T::EPS * (timidity - 1.0)).min(1.0)
}

/// Turns the length of a proximal gradient step into a scale-free measure.
pub struct Gauge {
    timidity: f64,
    /// Lengths below this are rounding errors of the start.
    negligible: f64,
    longest: f64,
}

impl Gauge {
    pub fn new<T: Real>(f: &Oracle<T>, start: &Point<T>, step: f64, options: &Options) -> Self {
        Self {
            timidity: timidity(&[f.function], options),
            longest: 0.0,
            negligible: T::EPS * vector::norm(&start.at).max(step * vector::norm(&start.gradient)),
        }
    }

    /// A step's length as a share of the iterate's, or 1 while the steps have yet to shorten: far out
    /// on a faint slope they are short beside the iterate, and say nothing of the way left.
    pub fn relative<T: Real>(&mut self, stride: f64, x: &[T]) -> f64 {
        let size = vector::norm(x).max(self.negligible).max(f64::MIN_POSITIVE);
        self.longest = self.longest.max(stride);
        if stride > 4.0 * T::EPS * size && stride + 4.0 * T::EPS * size > 0.99 * self.longest {
            return 1.0;
        }
        self.timidity * stride / size + resolution::<T>(self.timidity)
    }
}
