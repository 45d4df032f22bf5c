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

/// Turns the length of a proximal gradient step into a scale-free measure.
pub struct Gauge {
    /// How many times shorter a given step is than f allows: short steps are no sign of the end.
    timidity: f64,
    /// Lengths below this are rounding errors of the start.
    negligible: f64,
}

impl Gauge {
    pub fn new<T: Real>(f: &Oracle<T>, start: &Point<T>, step: f64, options: &Options) -> Self {
        let curvature = options.step.and_then(|_| f.function.lipschitz()).filter(|&l| l > 0.0);
        Self {
            timidity: curvature.map_or(1.0, |l| (l * step).recip().max(1.0)),
            negligible: T::EPS * vector::norm(&start.at).max(step * vector::norm(&start.gradient)),
        }
    }

    /// A step's length as a share of the iterate's.
    pub fn relative<T: Real>(&self, stride: f64, x: &[T]) -> f64 {
        self.timidity * stride / vector::norm(x).max(self.negligible).max(f64::MIN_POSITIVE)
    }
}
