use crate::functions::support::*;

/// The smoothly clipped absolute deviation: slope λ up to |xᵢ| = λ, falling evenly to 0 at aλ.
///
/// For a step below a − 1 its prox is continuous. From there it jumps from the soft threshold to x.
#[derive(Clone, Debug)]
pub struct Scad {
    lam: Parameter,
    a: Parameter,
}

impl Scad {
    /// With slope `lam` at 0, and `a` above 1.
    pub fn new(lam: f64, a: f64) -> Result<Self> {
        let a = require("a", a, a > 1.0 && a.is_finite(), "finite and above 1")?;
        Ok(Self { lam: nonnegative("lam", lam)?.into(), a: a.into() })
    }
}

#[inline(always)]
fn term<T: Real>(x: T, [lam, a]: [T; 2]) -> T {
    let size = x.clip(a * lam).abs();
    // An `a` just above 1 may round to 1.
    lam * size - size.shrink(lam).powi(2) * (T::of(0.5) / (a - T::one()).max(T::epsilon()))
}

#[inline(always)]
fn prox<T: Real>(x: T, step: T, [lam, a]: [T; 2]) -> T {
    let one = T::one();
    let (edge, gain) = if step < a - one {
        (a, step / (a - one - step))
    } else if step <= a + one {
        (T::of(0.5) * (a + one + step), T::zero())
    } else {
        (step.sqrt() * (a + one).sqrt(), T::zero())
    };
    let soft = x.shrink(step * lam);
    if x.abs() <= lam * edge { (soft + gain * soft.shrink(lam)).clip(x.abs()) } else { x }
}

impl<T: Real> Function<T> for Scad {
    fn properties(&self) -> Properties {
        entrywise::properties(&[]) | Properties::SIGN_FREE
    }

    fn name(&self) -> String {
        "SCAD".into()
    }

    entrywise::prox_methods!([lam, a], term, prox);
}
