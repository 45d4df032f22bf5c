use crate::functions::support::*;

/// The minimax concave penalty: Σ λ|xᵢ| − xᵢ²/(2a) up to |xᵢ| = aλ, and aλ²/2 beyond.
///
/// Its prox is the firm threshold for a step below a, and the hard one at λ√(a·step) from there.
#[derive(Clone, Debug)]
pub struct Mcp {
    lam: Parameter,
    a: Parameter,
}

impl Mcp {
    /// With slope `lam` at 0, and `a` positive.
    pub fn new(lam: f64, a: f64) -> Result<Self> {
        Ok(Self { lam: nonnegative("lam", lam)?.into(), a: positive("a", a)?.into() })
    }
}

#[inline(always)]
fn term<T: Real>(x: T, [lam, a]: [T; 2]) -> T {
    let size = x.clip(a * lam).abs();
    size * (lam - size * (a + a).max(T::min_positive_value()).recip())
}

#[inline(always)]
fn prox<T: Real>(x: T, step: T, [lam, a]: [T; 2]) -> T {
    let (edge, gain) =
        if step < a { (a, a / (a - step)) } else { (a.sqrt() * step.sqrt(), T::zero()) };
    if x.abs() <= lam * edge { (gain * x.shrink(step * lam)).clip(x.abs()) } else { x }
}

impl<T: Real> Function<T> for Mcp {
    fn properties(&self) -> Properties {
        entrywise::properties(&[]) | Properties::SIGN_FREE
    }

    fn name(&self) -> String {
        "MCP".into()
    }

    entrywise::prox_methods!([lam, a], term, prox);
}
