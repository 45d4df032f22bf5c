use crate::functions::kernels::order;
use crate::functions::kernels::threshold::Of;
use crate::functions::support::*;

/// The x with at most k nonzero entries. Its prox keeps the k largest, and the first among ties.
#[derive(Clone, Debug)]
pub struct IndBallL0 {
    k: usize,
}

impl IndBallL0 {
    /// With this `k`.
    pub fn new(k: usize) -> Self {
        Self { k }
    }
}

fn nonzeros<T: Real>(x: &[T]) -> usize {
    vector::sum([x], |[x]| if x == T::zero() { T::zero() } else { T::one() }) as usize
}

impl<T: Real> Function<T> for IndBallL0 {
    fn properties(&self) -> Properties {
        whole::PROPERTIES | whole::SYMMETRIC | Properties::INDICATOR
    }

    fn evaluate(&self, x: View<T>, _: &mut Workspace) -> Result<f64> {
        x.require_finite("x")?;
        Ok(membership::indicator(nonzeros(x.data) <= self.k))
    }

    fn write_prox(&self, mut x: InOut<T>, step: &Step<T>, _: &mut Workspace) -> Result<f64> {
        step.uniform()?;
        x.input().require_finite("x")?;
        let least = match self.k.min(x.input().data.len()) {
            0 => T::infinity(),
            k => T::of(order::largest(x.input().data, Of::Magnitudes, k)[k - 1]),
        };
        x.map(move |x| if x.abs() < least { T::zero() } else { x });
        let surplus = nonzeros(x.input().data).saturating_sub(self.k);
        let ties = x.output().iter_mut().rev().filter(|z| z.abs() == least);
        ties.take(surplus).for_each(|z| *z = T::zero());
        Ok(0.0)
    }
}
