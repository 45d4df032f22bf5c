//! Calling a function on arrays and tuples.

use super::{Blocks, BlocksMut, Function, InOut, Step, View, Workspace};
use crate::runtime::memory;
use crate::{Error, Real, Result};

/// The calls that every [`Function`] has. A call that fails has written nothing.
pub trait Apply<T: Real>: Function<T> + Sized {
    /// The value at `x`; infinite outside the domain.
    fn value(&self, x: &impl Blocks<T>) -> Result<f64> {
        let x = x.variable();
        self.check(&x.layout)?;
        self.evaluate(x.view(), &mut Workspace::default())
    }

    /// argmin f(z) + ‖z − x‖²/(2·step).
    fn prox<'s, X: Blocks<T>>(&self, x: &X, step: impl Into<Step<'s, T>>) -> Result<X::Owned> {
        Ok(prox_in(self, x, &step.into(), Workspace::without_value())?.1)
    }

    /// The value at the prox, and the prox.
    fn value_and_prox<'s, X: Blocks<T>>(
        &self,
        x: &X,
        step: impl Into<Step<'s, T>>,
    ) -> Result<(f64, X::Owned)> {
        prox_in(self, x, &step.into(), Workspace::default())
    }

    /// Writes the prox of `x` to `out`, and returns the value there.
    fn prox_into<'s>(
        &self,
        x: &impl Blocks<T>,
        step: impl Into<Step<'s, T>>,
        out: &mut impl BlocksMut<T>,
    ) -> Result<f64> {
        let (x, layout) = (x.variable(), out.layout());
        if layout != x.layout {
            return Err(Error::invalid("out", format!("must have {}, got {layout}", x.layout)));
        }
        prox_onto(self, Some(x.view()), &step.into(), out)
    }

    /// Replaces `x` by its prox, and returns the value there.
    fn prox_in_place<'s>(
        &self,
        x: &mut impl BlocksMut<T>,
        step: impl Into<Step<'s, T>>,
    ) -> Result<f64> {
        prox_onto(self, None, &step.into(), x)
    }

    /// The gradient at `x`.
    fn gradient<X: Blocks<T>>(&self, x: &X) -> Result<X::Owned> {
        Ok(self.value_and_gradient(x)?.1)
    }

    /// The value and the gradient at `x`.
    fn value_and_gradient<X: Blocks<T>>(&self, x: &X) -> Result<(f64, X::Owned)> {
        let variable = x.variable();
        self.check(&variable.layout)?;
        let mut gradient = memory::zeros(variable.data.len());
        let value =
            self.write_gradient(variable.view(), &mut gradient, &mut Workspace::default())?;
        Ok((value, x.holding(gradient)))
    }
}

impl<T: Real, F: Function<T>> Apply<T> for F {}

fn prox_in<T: Real, X: Blocks<T>>(
    f: &dyn Function<T>,
    x: &X,
    step: &Step<T>,
    mut work: Workspace,
) -> Result<(f64, X::Owned)> {
    let variable = x.variable();
    let mut result = memory::zeros(variable.data.len());
    let value = f.fresh_prox(InOut::new(variable.view(), &mut result), step, &mut work)?;
    Ok((value, x.holding(result)))
}

/// Writes to `out` the prox of `x`, or of `out` itself.
fn prox_onto<T: Real>(
    f: &dyn Function<T>,
    x: Option<View<T>>,
    step: &Step<T>,
    out: &mut impl BlocksMut<T>,
) -> Result<f64> {
    let (layout, work) = (out.layout(), &mut Workspace::default());
    match (x, out.entries_mut()) {
        (Some(x), Some(entries)) => f.guarded_prox(InOut::new(x, entries), step, work),
        (None, Some(entries)) => f.guarded_prox(InOut::in_place(&layout, entries), step, work),
        (_, None) => {
            let mut result = x.map_or_else(|| out.entries().into_owned(), |x| x.data.to_vec());
            let value = f.fresh_prox(InOut::in_place(&layout, &mut result), step, work)?;
            out.fill_from(&result);
            Ok(value)
        }
    }
}
