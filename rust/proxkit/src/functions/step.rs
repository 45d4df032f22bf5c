//! The step of a prox.

use ndarray::{ArrayBase, Data, Dimension};

use super::{Blocks, Layout, Variable};
use crate::error::{positive, require};
use crate::{Error, Real, Result};

/// The γ in argmin f(z) + ‖z − x‖²/(2γ). Made from a number, a Rust array of steps, or a reference
/// to an `ndarray` array.
#[derive(Clone, Debug)]
pub enum Step<'a, T: Clone> {
    /// One step for everything.
    Uniform(f64),
    /// One for each block of a [`SeparableSum`](super::SeparableSum).
    PerBlock(Vec<Step<'a, T>>),
    /// One for each entry, for a function that is a sum over entries.
    PerEntry(Variable<'a, T>),
}

impl<T: Real> Step<'_, T> {
    /// The one step, for a function that cannot take several.
    pub fn uniform(&self) -> Result<f64> {
        match self {
            Self::Uniform(step) => Ok(*step),
            _ => Err(Error::invalid("step", "must be one number for this function")),
        }
    }

    /// The same structure with `change` applied to each step, and kept positive and finite.
    pub fn map(&self, change: &dyn Fn(f64) -> f64) -> Step<'static, T> {
        match self {
            Self::Uniform(step) => Step::Uniform(change(*step).clamp(f64::MIN_POSITIVE, f64::MAX)),
            Self::PerBlock(steps) => {
                Step::PerBlock(steps.iter().map(|step| step.map(change)).collect())
            }
            Self::PerEntry(steps) => {
                let changed = |step: &T| {
                    T::of(change(step.wide())).clamp(T::min_positive_value(), T::max_value())
                };
                Step::PerEntry(steps.holding(steps.data.iter().map(changed).collect()))
            }
        }
    }

    /// Refuses steps that are not positive and finite in `T`, or do not match `layout`.
    pub fn check(&self, layout: &Layout) -> Result<()> {
        match (self, layout) {
            (Self::Uniform(step), _) => {
                let step = positive("step", *step)?;
                let held = !T::SINGLE || T::of(step).is_normal();
                require("step", step, held, "within the range of float32, as x is").map(drop)
            }
            (Self::PerBlock(steps), Layout::Tuple(blocks)) if steps.len() == blocks.len() => {
                steps.iter().zip(blocks).try_for_each(|(step, block)| step.check(block))
            }
            (Self::PerBlock(steps), _) => Err(Error::invalid(
                "step",
                format!("has {} blocks, but x has {layout}", steps.len()),
            )),
            (Self::PerEntry(steps), _) if steps.layout == *layout => {
                let bad = steps.data.iter().find(|step| !(**step > T::zero() && step.is_finite()));
                bad.map_or(Ok(()), |step| positive("step", step.wide()).map(drop))
            }
            (Self::PerEntry(steps), _) => {
                Err(Error::invalid("step", format!("has {}, but x has {layout}", steps.layout)))
            }
        }
    }
}

impl<T: Real> From<f64> for Step<'_, T> {
    fn from(step: f64) -> Self {
        Self::Uniform(step)
    }
}

impl<'a, T: Real, S: Into<Step<'a, T>>, const N: usize> From<[S; N]> for Step<'a, T> {
    fn from(steps: [S; N]) -> Self {
        Self::PerBlock(steps.into_iter().map(Into::into).collect())
    }
}

impl<'a, T: Real, S: Data<Elem = T>, D: Dimension> From<&'a ArrayBase<S, D>> for Step<'a, T> {
    fn from(steps: &'a ArrayBase<S, D>) -> Self {
        Self::PerEntry(steps.variable())
    }
}
