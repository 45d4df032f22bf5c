use crate::functions::support::*;

/// λ Σ log(1 + |xᵢ|/ε). Its prox is the larger root of a quadratic, or 0 if that costs less.
#[derive(Clone, Debug)]
pub struct LogPenalty {
    lam: Parameter,
    eps: Parameter,
}

impl LogPenalty {
    /// With weight `lam` and ε = `eps`.
    pub fn new(lam: f64, eps: f64) -> Result<Self> {
        Ok(Self { lam: nonnegative("lam", lam)?.into(), eps: positive("eps", eps)?.into() })
    }
}

/// log(1 + `size`/`eps`), also where that ratio overflows.
#[inline(always)]
fn growth<T: Real>(size: T, eps: T) -> T {
    let ratio = size / eps;
    if ratio.is_infinite() { size.ln() - eps.ln() } else { ratio.ln_1p() }
}

#[inline(always)]
fn term<T: Real>(x: T, [lam, eps]: [T; 2]) -> T {
    lam * growth(x.abs(), eps)
}

#[inline(always)]
fn prox<T: Real>(x: T, step: T, [lam, eps]: [T; 2]) -> T {
    let size = x.abs();
    let pull = step * (lam / (size + eps));
    let discriminant = T::one() - T::of(4.0) * pull / (size + eps);
    if discriminant < T::zero() {
        return T::zero();
    }
    let root = size - (pull + pull) / (T::one() + discriminant.sqrt());
    // Past the slope at 0, that point is no local minimum and there is nothing to compare.
    let zero_wins = || {
        size <= step * (lam / eps)
            && step * (lam / root) * growth(root, eps) >= size - T::of(0.5) * root
    };
    if root <= T::zero() || zero_wins() { T::zero() } else { root.copysign(x) }
}

impl<T: Real> Function<T> for LogPenalty {
    fn properties(&self) -> Properties {
        entrywise::properties(&[]) | Properties::SIGN_FREE
    }

    entrywise::prox_methods!([lam, eps], term, prox);
}
