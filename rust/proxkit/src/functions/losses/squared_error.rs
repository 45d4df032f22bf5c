use crate::functions::{
    Function, InOut, Layout, Parameter, Properties, Step, View, Workspace, entrywise,
};
use crate::{Real, Result};

/// ½‖P(x − target)‖², where P keeps the observed cells.
#[derive(Clone, Debug)]
pub struct SquaredError {
    /// NaN where not observed.
    target: Parameter,
}

impl SquaredError {
    /// The cells where `target` is NaN are not observed.
    pub fn new(target: impl Into<Parameter>) -> Result<Self> {
        let target = target.into().require(
            "target",
            |t| !t.is_infinite(),
            "finite, or NaN where missing",
        )?;
        Ok(Self { target })
    }

    /// Nor are the cells where `observed` is 0, whatever `target` holds there.
    pub fn masked(target: impl Into<Parameter>, observed: impl Into<Parameter>) -> Result<Self> {
        let (target, observed) = (target.into(), observed.into());
        target
            .check("target", observed.layout())
            .map_err(|error| error.renaming("x", "observed"))?;
        let mut targets = target.entries::<f64>().iter().cycle();
        Self::new(
            observed
                .map(|seen| targets.next().copied().filter(|_| seen != 0.0).unwrap_or(f64::NAN)),
        )
    }
}

#[inline(always)]
fn residual<T: Real>(x: T, [target]: [T; 1]) -> T {
    if target.is_nan() { T::zero() } else { x - target }
}

#[inline(always)]
fn term<T: Real>(x: T, target: [T; 1]) -> T {
    T::of(0.5) * residual(x, target).powi(2)
}

impl<T: Real> Function<T> for SquaredError {
    fn properties(&self) -> Properties {
        let mut properties = entrywise::properties(&[&self.target]);
        properties.set(Properties::SIGN_FREE, self.target.scalar() == Some(0.0));
        properties | Properties::GRADIENT | Properties::CONVEX | Properties::QUADRATIC
    }

    fn check(&self, layout: &Layout) -> Result<()> {
        self.target.check("target", layout)
    }

    fn evaluate(&self, x: View<T>, _: &mut Workspace) -> Result<f64> {
        Ok(entrywise::value(x, [&self.target], term))
    }

    fn write_prox(&self, x: InOut<T>, step: &Step<T>, work: &mut Workspace) -> Result<f64> {
        let prox = |x: T, step: T, [target]: [T; 1]| {
            let keep = (T::one() + step).recip();
            if target.is_nan() { x } else { keep * x + step * keep * target }
        };
        entrywise::prox(x, step, work, [&self.target], prox, term)
    }

    fn write_gradient(&self, x: View<T>, gradient: &mut [T], work: &mut Workspace) -> Result<f64> {
        Ok(entrywise::gradient(x, gradient, work, [&self.target], residual, term))
    }

    fn lipschitz(&self) -> Option<f64> {
        Some(1.0)
    }
}
